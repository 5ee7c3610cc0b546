package raftonce

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/raftonce/raftonce/internal/wire"
)

// Limits bounds what a cluster holds. A zero field means its default.
//
// The leader writes its limits to the log, and all nodes obey those. So nodes
// may differ in them, as during a rolling change, and still hold the same state.
type Limits struct {
	// MaxMessageBytes bounds a command, a reply, and anything that a service
	// emits. The default is 1 MiB, and the most is 8 MiB.
	MaxMessageBytes int

	// MaxSessions bounds the live sessions, and the names. Past it, Dial fails
	// with [ErrTooManySessions]; nothing is evicted. The default is 65,536.
	MaxSessions int

	// WindowCommands and WindowBytes bound what one session has in flight, and
	// the replies stored for it. Past them, SubmitAsync waits. The defaults are
	// 4,096 (the most is 65,536) and 8 MiB.
	WindowCommands int
	WindowBytes    int

	// KeyRetention is how long an idempotency key is kept, at the least. It runs
	// only while there is a leader. The default is 24 hours.
	KeyRetention time.Duration
	// MaxKeys and MaxKeyBytes bound the key table, in which a key counts for its
	// own size, its reply's and 128 bytes. Past them, new keys fail with
	// [ErrTooManyKeys]. The defaults are 4,194,304 and 512 MiB. A [Durable]
	// has its keys on disk, and by default nothing else bounds them.
	MaxKeys     int
	MaxKeyBytes int

	// MaxTimers bounds the timers that are set. One more is dropped, and its
	// command fails with [ErrTooLarge]. The default is 4,194,304.
	MaxTimers int

	// MaxEventBytes bounds the events that one subscriber has not collected, each
	// counting for 64 bytes more than its size. Past it, the subscription ends
	// with [ErrFellBehind]. The default is 8 MiB.
	MaxEventBytes int

	// MaxBacklogBytes is how much in offers, and effects that have no lane, may wait for
	// delivery before new commands wait too. Each item counts for 64 bytes more
	// than its size. The default is 4 MiB.
	MaxBacklogBytes int

	// MaxLaneBytes bounds what waits in one lane, and MaxTotalLaneBytes in all. Past them,
	// Context.EffectOn returns [ErrLaneFull]. An effect counts for 128 bytes more than its size, and
	// in the total, a lane for 256 more than its name. The last quarter of the total is for lanes that
	// hold at most 1/256 of their limit, so those that are stuck leave room for those that move.
	//
	// The default for one is 4 MiB, or twice MaxMessageBytes if that is more. For
	// all it is 256 MiB, or four times that for one.
	MaxLaneBytes      int
	MaxTotalLaneBytes int
}

const (
	defaultSessionTTL   = 30 * time.Second
	defaultKeyRetention = 24 * time.Hour
	minLifetime         = 10 * time.Millisecond
	maxLifetime         = 10 * 365 * 24 * time.Hour
)

// resolve fills in the defaults, and returns what travels in the log. config
// names the struct that holds l and ttl.
func (l *Limits) resolve(config string, ttl time.Duration, durable bool) (wire.Settings, error) {
	const gib = 1 << 30
	if durable {
		l.MaxKeys, l.MaxKeyBytes = cmp.Or(l.MaxKeys, math.MaxInt), cmp.Or(l.MaxKeyBytes, math.MaxInt)
	}
	for _, f := range []struct {
		name           string
		value          *int
		standard, most int
	}{
		{"MaxMessageBytes", &l.MaxMessageBytes, 1 << 20, wire.MaxMessage},
		{"MaxSessions", &l.MaxSessions, 1 << 16, 1 << 24},
		{"WindowCommands", &l.WindowCommands, 4096, wire.MaxWindow},
		{"WindowBytes", &l.WindowBytes, 8 << 20, gib / 2},
		{"MaxKeys", &l.MaxKeys, 1 << 22, math.MaxInt},
		{"MaxKeyBytes", &l.MaxKeyBytes, gib / 2, math.MaxInt},
		{"MaxTimers", &l.MaxTimers, 1 << 22, math.MaxInt},
		{"MaxEventBytes", &l.MaxEventBytes, 8 << 20, gib},
		{"MaxBacklogBytes", &l.MaxBacklogBytes, 4 << 20, gib},
		// The state has the defaults of these, so that a log with no lanes needs no word of them.
		{"MaxLaneBytes", &l.MaxLaneBytes, 0, math.MaxInt / 16},
		{"MaxTotalLaneBytes", &l.MaxTotalLaneBytes, 0, math.MaxInt / 2},
	} {
		if *f.value < 0 || *f.value > f.most {
			return wire.Settings{}, fmt.Errorf("raftonce: %s.Limits.%s is %d; it must be from 1 to %d, or 0 for the default",
				config, f.name, *f.value, f.most)
		}
		*f.value = cmp.Or(*f.value, f.standard)
	}
	for _, f := range []struct {
		name     string
		value    *time.Duration
		standard time.Duration
	}{
		{"SessionTTL", &ttl, defaultSessionTTL},
		{"Limits.KeyRetention", &l.KeyRetention, defaultKeyRetention},
	} {
		if *f.value = cmp.Or(*f.value, f.standard); *f.value < minLifetime || *f.value > maxLifetime {
			return wire.Settings{}, fmt.Errorf("raftonce: %s.%s is %v; it must be from %v to ten years, or 0 for the default",
				config, f.name, *f.value, minLifetime)
		}
	}
	return wire.Settings{
		SessionTTL:      ttl,
		MaxSessions:     l.MaxSessions,
		MaxMessageBytes: l.MaxMessageBytes,
		WindowCommands:  l.WindowCommands,
		WindowBytes:     l.WindowBytes,
		KeyRetention:    l.KeyRetention,
		MaxKeys:         l.MaxKeys,
		MaxKeyBytes:     l.MaxKeyBytes,
		MaxTimers:       l.MaxTimers,
		MaxEventBytes:   l.MaxEventBytes,
		MaxBacklogBytes: l.MaxBacklogBytes,
	}, nil
}
