package rig

import (
	"context"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
)

// Work is something that a node does, and that can be made slow.
type Work string

// The kinds of work.
const (
	Writing      Work = "each write" // to the log or the stable store
	Applying     Work = "each Apply"
	Snapshotting Work = "each call of Snapshot"
	Persisting   Work = "each WriteTo of a snapshot"
	Saving       Work = "each sync of a snapshot"
	Restoring    Work = "each Restore"
)

// Forever is a drag that lasts until it is taken off.
const Forever = 1000 * time.Hour

type drags struct {
	mu      sync.Mutex
	delays  map[string]map[Work]time.Duration // by ID
	changed chan struct{}                     // closed and replaced with any of them
}

func newDrags() *drags {
	return &drags{delays: map[string]map[Work]time.Duration{}, changed: make(chan struct{})}
}

func (d *drags) of(id string, work Work) (time.Duration, <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.delays[id][work], d.changed
}

func (d *drags) any(id string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.delays[id]) > 0
}

func (d *drags) wait(ctx context.Context, id string, work Work, noted *stalls) {
	delay, changed := d.of(id, work)
	if delay == 0 {
		return
	}
	defer noted.begin(work)()
	for start, share := time.Now(), (1+rand.Float64())/2; ctx.Err() == nil; delay, changed = d.of(id, work) {
		left := time.Duration(share*float64(delay)) - time.Since(start)
		if left <= 0 {
			return
		}
		select {
		case <-time.After(left):
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// stalls is the truth about one life's work, against which its own account is held.
type stalls struct {
	mu    sync.Mutex
	count map[Work]int
	since map[Work]time.Time // the last progress of work that is under way
}

func (s *stalls) begin(work Work) (end func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count == nil {
		s.count, s.since = map[Work]int{}, map[Work]time.Time{}
	}
	if s.count[work]++; s.count[work] == 1 {
		s.since[work] = time.Now()
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.since[work] = time.Now()
		if s.count[work]--; s.count[work] == 0 {
			delete(s.since, work)
		}
	}
}

func (s *stalls) now() map[Work]time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all map[Work]time.Duration
	for work, since := range s.since {
		if all == nil {
			all = map[Work]time.Duration{}
		}
		all[work] = time.Since(since)
	}
	return all
}

// dragged is a service whose calls can be made slow.
type dragged struct {
	wrap.Inner
	suffer func(Work)
}

func newDragged(service raftonce.Service, suffer func(Work)) dragged {
	return dragged{wrap.Inner{Service: service}, suffer}
}

func (d dragged) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	d.suffer(Applying)
	return d.Service.Apply(c, cmd)
}

func (d dragged) Snapshot() (io.WriterTo, error) {
	d.suffer(Snapshotting)
	view, err := d.Service.Snapshot()
	if view == nil || err != nil {
		return nil, err
	}
	return draggedView{view, d.suffer}, nil
}

func (d dragged) Restore(r io.Reader) error {
	d.suffer(Restoring)
	return d.Service.Restore(r)
}

type draggedView struct {
	view   io.WriterTo
	suffer func(Work)
}

func (v draggedView) WriteTo(w io.Writer) (int64, error) {
	v.suffer(Persisting)
	return v.view.WriteTo(w)
}

func (v draggedView) Close() error { return wrap.Close(v.view) }
