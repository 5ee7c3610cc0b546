// Package load sends commands, and measures their rate and latency.
package load

import (
	"math/rand/v2"
	"time"
)

// CommandSize is the size of a command, unless the size is what is measured.
const CommandSize = 64

// Command returns bytes that do not compress, and that a counter does not keep.
func Command(size int) []byte {
	cmd := make([]byte, size)
	for i := 1; i < size; i++ {
		cmd[i] = byte(rand.Uint32())
	}
	return cmd
}

// Sample is what one run measured.
type Sample struct {
	Rate           float64 // acks a second
	P50, P99, P999 time.Duration
	Allocs         float64 // by this process, per ack; closed loops only
}

func (h *histogram) sample(elapsed time.Duration) Sample {
	return Sample{
		Rate: float64(h.count()) / elapsed.Seconds(),
		P50:  h.quantile(0.5),
		P99:  h.quantile(0.99),
		P999: h.quantile(0.999),
	}
}

// Latencies gathers those of a load that is no [Loop]. It is safe for concurrent use.
type Latencies struct{ h histogram }

// Add counts one.
func (l *Latencies) Add(d time.Duration) { l.h.add(d) }

// Reset forgets those so far.
func (l *Latencies) Reset() {
	for i := range l.h {
		l.h[i].Store(0)
	}
}

// Sample describes those since, which came within elapsed.
func (l *Latencies) Sample(elapsed time.Duration) Sample { return l.h.sample(elapsed) }
