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
	var notes, last []note
	err := l.withSession(ctx, func(client *raftonce.Client) (err error) {
		last, err = l.seal(ctx, client, &notes)
		return err
	})
	if err == nil {
		err = l.awaitEffects(last, restored)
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

// withSession calls use again in a new session, if one is lost.
func (l *Load) withSession(ctx context.Context, use func(*raftonce.Client) error) error {
	for ; ; time.Sleep(l.tempo.Beat) {
		client, err := raftonce.Dial(ctx, l.config("auditor"))
		if err != nil {
			err = fmt.Errorf("the auditor has no session: %w", err)
		} else {
			err = errors.Join(use(client), client.Close())
		}
		if !errors.Is(err, raftonce.ErrSessionExpired) && !errors.Is(err, raftonce.ErrTooManySessions) {
			return err
		}
	}
}

// emit asks for an effect or a post until its lane has room, and returns the note of that.
func (l *Load) emit(ctx context.Context, client *raftonce.Client, asked note) (note, error) {
	for ; ; time.Sleep(l.tempo.Beat) {
		reply, err := client.Submit(ctx, encode(asked))
		kept := decode(reply)
		if err != nil || len(kept) != 1 {
			return note{}, errors.Join(fmt.Errorf("the auditor's effect for lane %d got %q", asked.Key, reply), err)
		}
		if kept[0].Kind != full {
			return kept[0], nil
		}
	}
}

// PostLast puts one more message on the link, which cannot be delivered unless all before it have been.
func (l *Load) PostLast() error {
	ctx, stop := context.WithTimeout(context.Background(), 2*l.tempo.Patience)
	defer stop()
	return l.withSession(ctx, func(client *raftonce.Client) error {
		l.requests++
		_, err := l.emit(ctx, client, note{Kind: post, N: l.requests})
		return err
	})
}

// seal asks for one more effect in each lane and one more timer, reads until the timer and the reports have
// come, and returns the effects. So one that is lost shows as overtaken, or as a wait running out.
func (l *Load) seal(ctx context.Context, client *raftonce.Client, notes *[]note) (last []note, _ error) {
	l.requests++
	awaited := []note{{Kind: fired, Key: timerKeys, N: l.requests}}
	for lane := range uint8(lanes) {
		n, err := l.emit(ctx, client, note{Kind: effect, Key: lane, At: int64(l.requests)})
		if err != nil {
			return nil, err
		}
		if n.Kind != effect {
			continue
		}
		if last = append(last, n); n.reports() {
			awaited = append(awaited, note{Kind: reported, Key: n.Key, N: n.N})
		}
	}
	if _, err := client.Submit(ctx, encode(note{Kind: set, Key: timerKeys, N: l.requests})); err != nil {
		return nil, err
	}
	for count := int64(notesAtOnce); len(awaited) > 0; {
		reply, err := client.Submit(ctx, encode(note{Kind: read, N: l.position, At: count}))
		if errors.Is(err, raftonce.ErrTooLarge) && count > 1 { // for the user's limit
			count /= 2
			continue
		} else if err != nil {
			return nil, fmt.Errorf("waiting for timer %d, and for the report of each lane's last effect: %w", l.requests, err)
		}
		more := decode(reply)
		*notes, l.position = append(*notes, more...), l.position+uint64(len(more))
		for _, n := range more {
			awaited = slices.DeleteFunc(awaited, func(a note) bool { return a.Kind == n.Kind && a.Key == n.Key && a.N == n.N })
		}
	}
	return last, nil
}

// awaitEffects waits for as long as effects are moving: the user's handler may be slow.
func (l *Load) awaitEffects(last []note, restored bool) error {
	seen := map[string]bool{}
	var resumed [lanes]bool
	for moved := time.Now(); time.Since(moved) < l.tempo.Patience; time.Sleep(l.tempo.Beat) { // a file gives no signal
		handlings, end, err := readHandlings(l.dir, l.offset)
		for _, h := range handlings {
			if !seen[h.id] {
				seen[h.id], moved = true, time.Now()
			}
			isLast := slices.ContainsFunc(last, func(n note) bool { return n.Key == h.lane && n.N == h.n && n.At == h.at })
			if !restored || resumed[h.lane] {
				l.checkEffect(h)
			} else if isLast { // a restore gives numbers out again
				resumed[h.lane] = true
				l.resumeEffects(h)
			}
		}
		last = slices.DeleteFunc(last, func(n note) bool { return l.lanes[n.Key].handled >= n.N && (!restored || resumed[n.Key]) })
		if l.offset = end; err != nil || len(last) == 0 {
			return err
		}
	}
	return fmt.Errorf("in lane %d, effect %d was never handled; effects run in order, so look in the log for a handler that keeps failing",
		last[0].Key, min(l.lanes[last[0].Key].handled+1, last[0].N))
}
