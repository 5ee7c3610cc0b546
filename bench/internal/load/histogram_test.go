package load

import (
	"testing"
	"time"
)

func TestQuantilesAreWithinOnePercent(t *testing.T) {
	for _, unit := range []time.Duration{time.Nanosecond, time.Microsecond, time.Second} {
		h := new(histogram)
		for i := range 1000 {
			h.add(time.Duration(i+1) * unit)
		}
		for q, want := range map[float64]time.Duration{0.5: 500 * unit, 0.99: 990 * unit, 1: 1000 * unit} {
			if got := h.quantile(q); (got - want).Abs() > want/100 {
				t.Errorf("quantile %v is %v, want %v", q, got, want)
			}
		}
	}
}
