// Package bell wakes a goroutine that will then look for its work itself.
package bell

// Bell is received from by one goroutine. Rings that it has not heard yet count as one.
type Bell chan struct{}

// New returns a bell that has not been rung.
func New() Bell { return make(Bell, 1) }

// Ring never waits.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
