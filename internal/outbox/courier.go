package outbox

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftonce/raftonce/internal/client"
)

// maxWarnings bounds the lines that are logged in a second. Thousands of lanes may fail at once.
const maxWarnings = 10

// Config is how a node carries effects out.
type Config struct {
	// Handle is the user's, or nil. Effects then wait for another leader.
	Handle func(context.Context, *Attempt) error
	// Workers bounds the calls of Handle for named lanes.
	Workers int
	// Timeout bounds each of those, and PlainTimeout, unless it is 0, each of the others.
	Timeout, PlainTimeout time.Duration
	Links                 map[string]client.Config // by lane
}

// Courier is what a node's outboxes share, so that a call of the handler which outlasts its leadership
// never runs beside one for the same lane, and still counts. It is safe for concurrent use.
type Courier struct {
	cfg      Config
	log      *slog.Logger
	workers  chan struct{} // holds a token for each named lane in busy
	failures atomic.Uint64

	mu       sync.Mutex
	busy     map[string]chan struct{} // each is closed when its lane is free again
	second   time.Time                // when the current one began
	warnings int                      // since then
	unlogged int                      // failures since the last line
}

// NewCourier returns that of a node.
func NewCourier(cfg Config, log *slog.Logger) *Courier {
	return &Courier{cfg: cfg, log: log, workers: make(chan struct{}, cfg.Workers), busy: map[string]chan struct{}{}}
}

// Failures counts the attempts that have failed on this node, those of links too.
func (c *Courier) Failures() uint64 { return c.failures.Load() }

// claim waits until the handler may be called for a lane. It returns false if ctx ends first, and
// otherwise release must follow.
func (c *Courier) claim(ctx context.Context, lane string) bool {
	for freed := c.tryClaim(lane); freed != nil; freed = c.tryClaim(lane) {
		select {
		case <-freed:
		case <-ctx.Done():
			return false
		}
	}
	if lane == "" {
		return true
	}
	select {
	case c.workers <- struct{}{}:
		return true
	case <-ctx.Done():
		c.free(lane)
		return false
	}
}

func (c *Courier) tryClaim(lane string) (freed <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if freed = c.busy[lane]; freed == nil {
		c.busy[lane] = make(chan struct{})
	}
	return freed
}

func (c *Courier) release(lane string) {
	if c.free(lane); lane != "" {
		<-c.workers
	}
}

func (c *Courier) free(lane string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.busy[lane])
	delete(c.busy, lane)
}

// noteFailure counts one, and logs it unless there have been too many.
func (c *Courier) noteFailure(message string, args ...any) {
	c.failures.Add(1)
	c.mu.Lock()
	if time.Since(c.second) >= time.Second {
		c.second, c.warnings = time.Now(), 0
	}
	c.warnings++
	logged, unlogged := c.warnings <= maxWarnings, c.unlogged
	if c.unlogged++; logged {
		c.unlogged = 0
	}
	c.mu.Unlock()
	if unlogged > 0 {
		args = append(args, "failures_not_logged", unlogged)
	}
	if logged {
		c.log.Warn(message, args...)
	}
}
