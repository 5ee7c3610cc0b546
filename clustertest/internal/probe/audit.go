package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/raftonce/raftonce"
)

// Audit ends a round, and returns what was wrong in it.
func (l *Load) Audit(patience time.Duration) []error {
	ctx, stop := context.WithTimeout(context.Background(), patience)
	defer stop()
	var notes []note
	err := l.seal(ctx, &notes)
	for errors.Is(err, raftonce.ErrSessionExpired) {
		err = l.seal(ctx, &notes)
	}
	if err != nil {
		return append(l.violations, err)
	}
	l.checkRound(notes, l.seen)
	return l.violations
}

// seal asks for one more effect and one more timer, and reads until both have
// come. So one that is lost shows as overtaken, or as this wait running out.
func (l *Load) seal(ctx context.Context, notes *[]note) error {
	client, err := raftonce.Dial(ctx, l.config("auditor"))
	if err != nil {
		return fmt.Errorf("the auditor has no session: %w", err)
	}
	defer func() { _ = client.Close() }()
	l.requests++
	reply, err := client.Submit(ctx, encode(note{Kind: effect}))
	if err == nil {
		_, err = client.Submit(ctx, encode(note{Kind: set, Key: timerKeys, N: l.requests}))
	}
	last := decode(reply)
	if err != nil || len(last) != 1 {
		return errors.Join(fmt.Errorf("the auditor's effect got %q", reply), err)
	}

	for rung := false; !rung; {
		reply, err := client.Submit(ctx, encode(note{Kind: read, N: l.position}))
		if err != nil {
			return fmt.Errorf("waiting for timer %d: %w", l.requests, err)
		}
		more := decode(reply)
		*notes, l.position = append(*notes, more...), l.position+uint64(len(more))
		rung = slices.ContainsFunc(more, func(n note) bool { return n.Kind == fired && n.N == l.requests })
	}
	return l.awaitEffect(ctx, last[0].N)
}

func (l *Load) awaitEffect(ctx context.Context, n uint64) error {
	for {
		handlings, end, err := readHandlings(l.dir, l.offset)
		for _, h := range handlings {
			l.checkEffect(h)
		}
		if l.offset = end; err != nil || l.handled >= n {
			return err
		}
		select {
		case <-time.After(beat): // a file gives no signal
		case <-ctx.Done():
			return fmt.Errorf("effect %d was never handled", l.handled+1)
		}
	}
}
