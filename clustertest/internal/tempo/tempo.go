// Package tempo scales the kit's times, so that one schedule and one load serve
// clusters whose timeouts differ.
package tempo

import (
	"math"
	"math/rand/v2"
	"time"
)

// Tempo is how fast things happen in a run.
type Tempo struct {
	Heartbeat time.Duration // raft's timeout
	Beat      time.Duration // between a client's commands
	Session   time.Duration // the longest that a client keeps one
	Patience  time.Duration // bounds every wait; only a run that is failing uses it up
}

// Real is the tempo on a real clock. Its heartbeat is short, yet above the stalls of
// a busy machine under -race.
var Real = Tempo{Heartbeat: 400 * time.Millisecond, Beat: 10 * time.Millisecond, Session: 6 * time.Second, Patience: 30 * time.Second}

// Heartbeats is the length of so many heartbeat timeouts.
func (t Tempo) Heartbeats(n float64) time.Duration { return time.Duration(n * float64(t.Heartbeat)) }

// UpTo draws a time below limit.
func UpTo(r *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(r.Int64N(int64(max(limit, 1))))
}

// Between draws a value for which each order of magnitude from least to most is as likely as any other.
func Between[N ~int | ~int64](r *rand.Rand, least, most N) N {
	return N(float64(least) * math.Pow(float64(most)/float64(least), r.Float64()))
}

// Pick draws one of the choices.
func Pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }
