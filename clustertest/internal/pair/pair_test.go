package pair

import (
	"errors"
	"math"
	"testing"
)

func TestLinksGetMoreTimeOnlyWhileTheirEffectsGetFewer(t *testing.T) {
	errWaiting := errors.New("messages wait")
	for name, c := range map[string]struct {
		left []int // after each poll that fails; the next one succeeds
		want error
	}{
		"drained at once": {},
		"a long backlog":  {left: []int{900, 600, 300, 1}},
		"stalled":         {left: []int{900, 600, 600}, want: errWaiting},
		"growing":         {left: []int{900, 901}, want: errWaiting},
		"with no leader":  {left: []int{math.MaxInt}, want: errWaiting},
	} {
		polls := 0
		poll := func() error {
			if polls++; polls > len(c.left) {
				return nil
			}
			return errWaiting
		}
		if err := awaitDrained(poll, func() int { return c.left[polls-1] }); !errors.Is(err, c.want) || polls < len(c.left) {
			t.Errorf("%s: after %d polls it gave %v; want %v", name, polls, err, c.want)
		}
	}
}
