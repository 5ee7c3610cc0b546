package storage

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/raftapi"
)

const (
	// DefaultSnapshotBytes is how far the log grows before a snapshot is taken.
	DefaultSnapshotBytes = 64 << 20
	// EntryCost is what a store spends on an entry besides its content, roughly.
	EntryCost = 64

	lookInterval = 100 * time.Millisecond
	retryPause   = 10 * time.Second
	// minTrailing stays well above the entries in flight, so that a follower a
	// moment behind needs no snapshot.
	minTrailing = 64
)

// Sizes is what a state machine knows of its log and its snapshots.
type Sizes interface {
	LogBytes() int64
	SnapshotSize() int64
}

// Compactor takes snapshots by bytes. Raft counts entries, and one of ours can hold one
// small command or thousands of large ones. It is safe for concurrent use.
type Compactor struct {
	raft    *raft.Raft
	machine Sizes
	bytes   int64
	log     *slog.Logger
	orders  chan order

	tuning sync.Mutex // held while raft's settings are read and written back
}

// order is a request for a snapshot, which Run carries out.
type order struct {
	trailing func(usual uint64) uint64
	result   chan result
}

type result struct {
	taken raft.SnapshotFuture
	err   error
}

// NewCompactor returns a compactor that lets the log grow by so many bytes. Run it.
func NewCompactor(r *raft.Raft, machine Sizes, bytes int, log *slog.Logger) *Compactor {
	return &Compactor{raft: r, machine: machine, bytes: int64(bytes), log: log, orders: make(chan order)}
}

// budget is how far the log may grow. It is no less than the state is large, so that
// writing snapshots costs a bounded share of writing the log.
func (c *Compactor) budget() int64 { return max(c.bytes, c.machine.SnapshotSize()) }

// Run takes snapshots until ctx ends. Those that others take do not count, since
// they may leave the log as long as it was.
func (c *Compactor) Run(ctx context.Context) {
	cut := volume{index: raftapi.SnapshotPosition(c.raft).Index}
	for look := time.After(lookInterval); ; {
		select {
		case o := <-c.orders:
			o.result <- c.take(ctx, o.trailing)
		case <-look:
			if wait := c.cutIfDue(ctx, &cut); wait == lookInterval {
				look = queue.Tick(wait)
			} else {
				look = time.After(wait)
			}
		case <-ctx.Done():
			return
		}
	}
}

// volume is how much log has been applied. Its index counts the entries that are not ours too.
type volume struct {
	bytes int64
	index uint64
}

// cutIfDue returns the time until the next look. cut is the log's volume at the last cut.
func (c *Compactor) cutIfDue(ctx context.Context, cut *volume) time.Duration {
	now, budget := volume{c.machine.LogBytes(), c.raft.AppliedIndex()}, c.budget()
	entries := int64(now.index - min(cut.index, now.index))
	bytes := now.bytes - cut.bytes + entries*EntryCost
	if bytes < budget {
		return lookInterval
	}
	half := max(uint64(float64(entries)*float64(budget)/float64(2*bytes)), minTrailing)
	err := c.take(ctx, func(usual uint64) uint64 {
		if usual == raft.DefaultConfig().TrailingLogs {
			return half
		}
		return min(half, usual) // the user's own count holds too
	}).err
	if err != nil && ctx.Err() == nil && !errors.Is(err, raft.ErrNothingNewToSnapshot) {
		c.log.Warn("cannot take a snapshot", "error", err)
		return retryPause
	}
	*cut = now
	return lookInterval
}

func (c *Compactor) take(ctx context.Context, trailing func(usual uint64) uint64) (r result) {
	usual := c.raft.ReloadableConfig().TrailingLogs
	if keep := trailing(usual); keep != usual {
		if r.err = c.Tune(func(config *raft.ReloadableConfig) { config.TrailingLogs = keep }); r.err != nil {
			return r
		}
		defer func() {
			r.err = errors.Join(r.err, c.Tune(func(config *raft.ReloadableConfig) { config.TrailingLogs = usual }))
		}()
	}
	// The call itself waits for a snapshot that someone else has asked for, or for raft's shutdown.
	begun := make(chan raft.SnapshotFuture, 1)
	go func() { begun <- c.raft.Snapshot() }()
	select {
	case r.taken = <-begun:
		r.err = raftapi.Await(ctx, r.taken)
	case <-ctx.Done():
		r.err = ctx.Err()
	}
	return r
}

// Snapshot takes one, and keeps no more of the log than trailing entries, or than raft
// would. Unlike raft's own method, it returns when ctx ends even while another snapshot runs.
func (c *Compactor) Snapshot(ctx context.Context, trailing uint64) (raft.SnapshotFuture, error) {
	o := order{func(usual uint64) uint64 { return min(trailing, usual) }, make(chan result, 1)}
	select {
	case c.orders <- o:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case r := <-o.result:
		return r.taken, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Tune changes raft's settings. Whoever else changes them should do so here, or one
// change could undo another.
func (c *Compactor) Tune(change func(*raft.ReloadableConfig)) error {
	c.tuning.Lock()
	defer c.tuning.Unlock()
	config := c.raft.ReloadableConfig()
	change(&config)
	return c.raft.ReloadConfig(config)
}
