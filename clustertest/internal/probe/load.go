package probe

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

// Hosts names the probe's clients.
var Hosts = []string{producerHost, subscriberHost, LinkHost}

const (
	producerHost   = "producer"
	subscriberHost = "subscriber"
	// LinkHost is where another cluster's links come from.
	LinkHost = "link"
)

// Load drives a [Service], in rounds.
type Load struct {
	Linked bool // LinkLane leads to another cluster

	config   func(host string) raftonce.ClientConfig
	tempo    tempo.Tempo
	dir      string // as given to [Handler]
	requests uint64 // numbers the subscriber's commands, and then the auditor's

	mu     sync.Mutex
	seen   seen
	failed error

	// Only the audit uses these, and no client runs meanwhile.
	*checker
	position uint64 // notes that have been read
	offset   int64  // in the file of effects
}

// NewLoad returns a load for nodes whose [Handler] was given dir.
func NewLoad(config func(host string) raftonce.ClientConfig, t tempo.Tempo, dir string) *Load {
	return &Load{config: config, tempo: t, dir: dir, checker: newChecker()}
}

// Start starts a round, which submits until ctx ends. Call wait once the cluster
// is whole again: it returns when every result and event has arrived.
func (l *Load) Start(ctx context.Context, seed uint64) (wait func(patience time.Duration) error) {
	l.seen = newSeen()
	collecting, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	r := &round{Load: l, submitting: ctx, collecting: collecting}
	r.running.Go(func() { r.produce(rand.New(rand.NewPCG(seed, 0))) })
	r.running.Go(func() { r.subscribe(rand.New(rand.NewPCG(seed, 1))) })
	return func(patience time.Duration) error {
		defer giveUp()
		timer := time.AfterFunc(patience, giveUp)
		r.running.Wait()
		if !timer.Stop() {
			return fmt.Errorf("an ack or an event was still missing %v after the last fault had ended", patience)
		}
		return l.failed
	}
}

type round struct {
	*Load
	submitting, collecting context.Context
	running                sync.WaitGroup
}

// dial returns nil once the round is over.
func (r *round) dial(cfg raftonce.ClientConfig) *raftonce.Client {
	for r.pause() {
		client, err := raftonce.Dial(r.submitting, cfg)
		if err == nil {
			return client
		}
		r.expect(err)
	}
	return nil
}

// pause waits for a beat, and reports whether the round goes on.
func (r *round) pause() bool {
	select {
	case <-time.After(r.tempo.Beat):
	case <-r.submitting.Done():
	}
	return r.submitting.Err() == nil
}

// expect fails the round unless err is nil, or one that faults can cause.
func (r *round) expect(err error) {
	fair := []error{
		nil, context.Canceled, context.DeadlineExceeded, raftonce.ErrClosed, raftonce.ErrFenced,
		raftonce.ErrSessionExpired, raftonce.ErrTooManySessions, raftonce.ErrDeadlinePassed,
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if errors.Is(err, raftonce.ErrRestored) {
		r.seen.restored = err
	} else if !slices.ContainsFunc(fair, func(target error) bool { return errors.Is(err, target) }) {
		r.failed = fmt.Errorf("a client of the kit got: %w", err)
	}
}
