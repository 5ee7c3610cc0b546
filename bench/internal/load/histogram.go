package load

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// precision is the number of leading bits by which latencies are told apart.
const precision = 8

// A histogram counts latencies to within 1%. It does not allocate or grow, so
// it adds nothing to the allocations and the heap that are being measured.
type histogram [64 << precision]atomic.Uint64

func (h *histogram) add(d time.Duration) {
	shift := max(bits.Len64(uint64(d))-precision, 0)
	h[shift<<precision|int(d>>shift)].Add(1)
}

func (h *histogram) count() (n uint64) {
	for i := range h {
		n += h[i].Load()
	}
	return n
}

func (h *histogram) quantile(q float64) time.Duration {
	rank := uint64(math.Ceil(q * float64(h.count())))
	var seen uint64
	for i := range h {
		if seen += h[i].Load(); seen >= rank {
			return time.Duration(i%(1<<precision)) << (i >> precision)
		}
	}
	return 0
}
