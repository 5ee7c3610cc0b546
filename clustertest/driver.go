package clustertest

import (
	"fmt"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/solo"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/outbox"
)

// maxRounds bounds the entries that Advance runs.
const maxRounds = 10_000

// endOfTime is a little before the log's time, in Unix nanoseconds, overflows.
var endOfTime = time.Date(2262, 1, 1, 0, 0, 0, 0, time.UTC)

// Driver runs a service in a plain unit test: on the real state machine, with
// the default limits, but with no raft, goroutine or file, and with a clock that
// moves only when told to. Between calls, the test may look at the service
// freely. A Driver is not safe for concurrent use.
//
// It speaks as one session at a time; see [Driver.As]. Each subscribes to events
// as soon as it is open.
type Driver struct {
	machine *solo.Machine
}

// NewDriver returns a driver at service version 0, whose clock says now. A time before 1970,
// such as the zero Time, means the start of 1970. The clock ends at the start of 2262.
func NewDriver(service raftonce.Service, now time.Time) *Driver {
	if epoch := time.Unix(0, 0); now.Before(epoch) {
		now = epoch
	} else if now.After(endOfTime) {
		now = endOfTime
	}
	return &Driver{solo.New(service, 0, now)}
}

// Submit runs a command from the driver's session, and returns what
// [raftonce.Client.Submit] would. What the service offers meanwhile is delivered
// by the next Submit or Advance. If the service panics, this and all later calls
// fail.
func (d *Driver) Submit(cmd []byte) ([]byte, error) { return d.machine.Submit(cmd) }

// Advance moves the clock, in one jump that may be 0, and then delivers offers
// and due timers until none is left. It fails if the service has returned an
// error for a delivery since the last Advance, or is still emitting after 10,000
// entries.
func (d *Driver) Advance(by time.Duration) error {
	if by < 0 {
		return fmt.Errorf("clustertest: Advance by %v: the log's time never decreases", by)
	}
	if by > endOfTime.Sub(d.Now()) {
		return fmt.Errorf("clustertest: Advance by %v: the clock ends at the start of 2262", by)
	}
	for range maxRounds {
		if err := d.machine.Step(by); err != nil {
			return err
		}
		if by = 0; !d.machine.Busy() {
			return d.machine.Unheard()
		}
	}
	return fmt.Errorf("clustertest: the service is still emitting after %d entries", maxRounds)
}

// Upgrade makes the switch to a service version, as a cluster does once all of its members
// run that one. It fails if the version is lower than the driver's, or if a migration panics.
func (d *Driver) Upgrade(version uint64) error {
	if now := d.machine.Progress().Versions.Service; version < now {
		return fmt.Errorf("clustertest: Upgrade to version %d from %d: a version cannot go down", version, now)
	}
	return d.machine.Upgrade(version)
}

// Query returns what [raftonce.Client.Query] would.
func (d *Driver) Query(query []byte) ([]byte, error) { return d.machine.Ask(query) }

// Events returns the events sent to the driver's session since the last call.
func (d *Driver) Events() [][]byte { return d.machine.CollectEvents() }

// Effects returns the effects emitted since the last call: those with no lane, and then those of
// lanes, each in the order emitted. They count as handled, and leave their lanes, at the next Submit,
// Receive or Advance. That delivers what [raftonce.Effect.Report] has been given by then; Advance fails after a
// report that came later.
func (d *Driver) Effects() (effects []raftonce.Effect) {
	effectOf := harness.EffectOf.(func(*outbox.Attempt) raftonce.Effect)
	for _, attempt := range d.machine.CollectEffects() {
		effects = append(effects, effectOf(attempt))
	}
	return effects
}

// Receive is Submit for a command that comes by the link with that Name, such as the Body of
// another driver's effect. A real link drops the result.
func (d *Driver) Receive(link string, cmd []byte) ([]byte, error) {
	return d.machine.Receive(link, cmd)
}

// As makes the driver speak as the session with that name, and opens it on first
// use. The others stay open. The driver starts as the session with no name.
func (d *Driver) As(name string) error { return d.machine.As(name) }

// Reopen closes the driver's session and opens another, and a
// [raftonce.SessionObserver] hears of both. Events not yet collected are dropped.
func (d *Driver) Reopen() error { return d.machine.Reopen() }

// Now is what [raftonce.Context.Now] returns.
func (d *Driver) Now() time.Time { return d.machine.Now() }

// Restart takes a snapshot, restores it into fresh, and goes on with that
// service. After an error it goes on with the old one.
func (d *Driver) Restart(fresh raftonce.Service) error {
	restored, err := d.machine.Restart(fresh)
	if err == nil {
		d.machine = restored
	}
	return err
}
