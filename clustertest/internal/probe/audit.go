package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/raftonce/raftonce"
)

// Audit ends a round, and returns what was wrong in it. If an operator may have restored
// the cluster, what the clients and the handler saw may be of a history that is gone. Only
// the service's own notes are checked then.
func (l *Load) Audit(restored bool) []error {
	ctx, stop := context.WithTimeout(context.Background(), l.tempo.Patience)
	defer stop()
	var notes []note
	effect, err := l.seal(ctx, &notes)
	for errors.Is(err, raftonce.ErrSessionExpired) || errors.Is(err, raftonce.ErrTooManySessions) {
		time.Sleep(l.tempo.Beat)
		effect, err = l.seal(ctx, &notes)
	}
	if err == nil {
		err = l.awaitEffect(effect, restored)
	}
	if err != nil {
		return append(l.violations, err)
	}
	if restored {
		l.seen = newSeen()
	}
	l.checkRound(notes, l.seen)
	return l.violations
}

// seal asks for one more effect and one more timer, reads until the timer has come, and
// returns the effect. So one that is lost shows as overtaken, or as a wait running out.
func (l *Load) seal(ctx context.Context, notes *[]note) (none note, _ error) {
	client, err := raftonce.Dial(ctx, l.config("auditor"))
	if err != nil {
		return none, fmt.Errorf("the auditor has no session: %w", err)
	}
	defer func() { _ = client.Close() }()
	l.requests++
	reply, err := client.Submit(ctx, encode(note{Kind: effect, At: int64(l.requests)}))
	if err == nil {
		_, err = client.Submit(ctx, encode(note{Kind: set, Key: timerKeys, N: l.requests}))
	}
	last := decode(reply)
	if err != nil || len(last) != 1 {
		return none, errors.Join(fmt.Errorf("the auditor's effect got %q", reply), err)
	}

	for rung, count := false, int64(notesAtOnce); !rung; {
		reply, err := client.Submit(ctx, encode(note{Kind: read, N: l.position, At: count}))
		if errors.Is(err, raftonce.ErrTooLarge) && count > 1 { // for the user's limit
			count /= 2
			continue
		} else if err != nil {
			return none, fmt.Errorf("waiting for timer %d: %w", l.requests, err)
		}
		more := decode(reply)
		*notes, l.position = append(*notes, more...), l.position+uint64(len(more))
		rung = slices.ContainsFunc(more, func(n note) bool { return n.Kind == fired && n.N == l.requests })
	}
	return last[0], nil
}

// awaitEffect waits for as long as effects are moving: the user's handler may be slow.
func (l *Load) awaitEffect(last note, restored bool) error {
	seen := map[string]bool{}
	for moved := time.Now(); time.Since(moved) < l.tempo.Patience; time.Sleep(l.tempo.Beat) { // a file gives no signal
		handlings, end, err := readHandlings(l.dir, l.offset)
		for _, h := range handlings {
			if !seen[h.id] {
				seen[h.id], moved = true, time.Now()
			}
			if !restored {
				l.checkEffect(h)
			} else if h.n == last.N && h.at == last.At { // a restore gives numbers out again
				restored = false
				l.resumeEffects(h)
			}
		}
		if l.offset = end; err != nil || (l.handled >= last.N && !restored) {
			return err
		}
	}
	return fmt.Errorf("effect %d was never handled; effects run in order, so look in the log for a handler that keeps failing", min(l.handled+1, last.N))
}
