package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	beatsPerStep = 200
	minBeats     = 1000
	patience     = time.Minute // for any one step, on however busy a machine
	pollInterval = 10 * time.Millisecond
)

// A scenario is one run: a cluster, and a client that never stops sending.
type scenario struct {
	*cluster
	beats *stream
	began time.Time
}

func play(ctx context.Context, c *cluster, kills int) (summary, error) {
	s := &scenario{cluster: c, beats: newStream(0), began: time.Now()}
	send, engine := sendBeats, "raftonce"
	if c.naive {
		send, engine = sendBeatsNaively, "bare hashicorp/raft"
	}
	s.say("started 3 nodes on %s, with 3 services each, at %s", engine, &c.addrs)

	ctx, fail := context.WithCancelCause(ctx)
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if err := send(ctx, c.addrs, s.beats); err != nil {
			fail(fmt.Errorf("client: %w", err))
		}
	}()
	defer func() {
		fail(nil)
		<-sent
	}()

	for range kills {
		for _, step := range []func(context.Context) error{s.promote, s.snapshot, s.failOver, s.restart} {
			if err := step(ctx); err != nil {
				return summary{}, err
			}
		}
	}
	if err := s.awaitAcked(ctx, max(minBeats, s.beats.look().sent+beatsPerStep)); err != nil {
		return summary{}, err
	}
	s.beats.end()
	acked := s.beats.look().sent
	if err := s.awaitAcked(ctx, acked); err != nil {
		return summary{}, err
	}
	reports, err := s.settle(ctx)
	if err != nil {
		return summary{}, err
	}
	if c.naive {
		s.say("the client had %d beats acked", acked)
	} else {
		s.say("the client had %d beats acked; raftonce dropped %d retries of beats that had already run", acked, reports[0].Dropped)
	}
	return summarize(reports, s.beats.client, acked, kills), nil
}

// promote makes node 0 leader.
func (s *scenario) promote(ctx context.Context) error {
	return s.until(ctx, "node 0 to lead", func(ctx context.Context, reports []report) (bool, error) {
		id, ok := leaderIn(reports)
		if !ok || id == 0 {
			return ok, nil
		}
		_, err := s.nodes[id].Ask(ctx, orderHandOver) // a refusal shows in the next reports
		return false, err
	})
}

// snapshot leaves node 0 with a snapshot and entries after it, so that its
// restart must both restore and replay.
func (s *scenario) snapshot(ctx context.Context) error {
	if err := s.awaitAcked(ctx, s.beats.look().sent+beatsPerStep); err != nil {
		return err
	}
	err := s.until(ctx, "node 0 to take a snapshot", func(ctx context.Context, _ []report) (bool, error) {
		a, err := s.nodes[0].Ask(ctx, orderSnapshot)
		return a.Refusal == "", err
	})
	if err != nil {
		return err
	}
	return s.awaitAcked(ctx, s.beats.look().sent+beatsPerStep)
}

// failOver kills node 0 as leader, and waits until beats flow again.
func (s *scenario) failOver(ctx context.Context) error {
	// On a busy machine, an election may have deposed node 0 meanwhile.
	if err := s.promote(ctx); err != nil {
		return err
	}
	s.beats.resetPause()
	before := s.beats.look()
	if err := s.kill(0); err != nil {
		return err
	}
	s.say("node 0 leads: kill -9, with %d beats in flight", before.sent-before.acked)

	// Only a new leader can ack a beat that was sent after the kill.
	fresh := s.beats.look().sent + 1
	return s.until(ctx, "a new leader to ack a beat", func(_ context.Context, reports []report) (bool, error) {
		id, ok := leaderIn(reports)
		p := s.beats.look()
		if !ok || p.acked < fresh {
			return false, nil
		}
		r := reports[id]
		retries := fmt.Sprintf("%d retries dropped", r.Dropped)
		if s.naive {
			c := r.Services[0].counts()
			retries = fmt.Sprintf("%d duplicates and %d gaps", c.duplicates, c.gaps)
		}
		s.say("node %d leads after a pause of %v; %s so far", id, p.pause.Round(time.Millisecond), retries)
		return true, nil
	})
}

// restart brings node 0 back, and waits until it has what it missed.
func (s *scenario) restart(ctx context.Context) error {
	if err := s.start(0); err != nil {
		return err
	}
	var target uint64
	return s.until(ctx, "node 0 to catch up", func(_ context.Context, reports []report) (bool, error) {
		if target == 0 {
			target = max(reports[1].Applied, reports[2].Applied)
		}
		r := reports[0]
		if r.Applied < target {
			return false, nil
		}
		s.say("node 0 is back: restored the snapshot of entry %d, replayed to entry %d", r.Snapshot, r.Applied)
		return true, nil
	})
}

// settle returns the replicas' reports once nothing more is on its way. It
// goes by log positions, never by counts, so that it cannot hide a fault.
func (s *scenario) settle(ctx context.Context) (final []report, err error) {
	offering := func(r report) bool { return r.Waiting > 0 }
	var end uint64
	err = s.until(ctx, "the last acks to be delivered", func(ctx context.Context, reports []report) (bool, error) {
		id, ok := leaderIn(reports)
		if !ok || slices.ContainsFunc(reports, offering) {
			return false, nil
		}
		a, err := s.nodes[id].Ask(ctx, orderBarrier)
		end = a.Report.Applied
		return a.Refusal == "" && !offering(a.Report), err
	})
	if err != nil {
		return nil, err
	}
	err = s.until(ctx, "all nodes to apply the whole log", func(_ context.Context, reports []report) (bool, error) {
		final = reports
		return !slices.ContainsFunc(reports, func(r report) bool { return r.Applied < end }), nil
	})
	return final, err
}

func (s *scenario) awaitAcked(ctx context.Context, beat uint64) error {
	return s.until(ctx, fmt.Sprintf("beat %d to be acked", beat), func(context.Context, []report) (bool, error) {
		return s.beats.look().acked >= beat, nil
	})
}

// until shows done fresh reports until it is satisfied. Polling notices a node
// that has died, and keeps the kills out of step with the commits.
func (s *scenario) until(ctx context.Context, what string, done func(context.Context, []report) (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("gave up after %v", patience))
	defer cancel()
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	for {
		ok := false
		reports, err := s.reports(ctx)
		if err == nil {
			ok, err = done(ctx, reports)
		}
		if err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
		if ok {
			return nil
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, context.Cause(ctx))
		}
	}
}

func (s *scenario) say(format string, args ...any) {
	fmt.Printf("%5.2fs  %s\n", time.Since(s.began).Seconds(), fmt.Sprintf(format, args...))
}
