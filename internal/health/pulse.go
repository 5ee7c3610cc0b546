package health

import "sync/atomic"

// Pulse shows whether some kind of work is moving. It reads no clock, so it may
// beat for every command. It is safe for concurrent use.
type Pulse struct {
	active atomic.Int32
	beats  atomic.Uint64
}

// Begin notes that a piece of work has begun. Call End when it has ended.
func (p *Pulse) Begin() { p.active.Add(1) }

// Beat notes progress.
func (p *Pulse) Beat() { p.beats.Add(1) }

// End notes that a piece of work has ended, which is progress.
func (p *Pulse) End() {
	p.Beat()
	p.active.Add(-1)
}

// Active reports whether any work is under way.
func (p *Pulse) Active() bool { return p.active.Load() > 0 }

// reading is a pulse at one moment.
type reading struct {
	active bool
	beats  uint64
}

func (p *Pulse) read() reading { return reading{p.Active(), p.beats.Load()} }
