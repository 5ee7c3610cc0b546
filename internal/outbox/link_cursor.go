package outbox

import (
	"errors"
	"slices"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

var errOtherSender = errors.New("another sender has used its Name at the receiver; give each link a Name of its own; or if that " +
	"was this cluster, before it retired the link or was restored to when it had none, reconcile the two sides and run `raftonce sessions delete-name` on the receiver")

// A stopError is why a link cannot go on unless an operator resets it.
type stopError string

func (e stopError) Error() string { return string(e) }

const (
	errOtherReceiver stopError = "its Addrs lead to another cluster than before, or its Name has changed or was deleted there, " +
		"or the receiver was restored from before the link's first use; what the receiver has had is unknown"
	errGoneBack stopError = "the receiver has gone back, as after a restore, and has lost messages that it had acked"
	errForked   stopError = "the receiver has had messages that this cluster's history lacks, though it knows of no restore; " +
		"a copy of this cluster may be running, or this one has gone back"
	errTooOld stopError = "this cluster has been restored so often that the receiver may have forgotten whether it has had the messages that wait; " +
		"skip those that it has had, or a reset will repeat them"
)

// cursor is what a receiver has had. Within one era, a lane's effects arrive in the order of
// their numbers. So the last of each era says it all, whichever side is restored, and to when.
type cursor struct{ wire.LinkCursor }

func (c *cursor) find(era uint64) int {
	return slices.IndexFunc(c.Eras, func(p wire.Position) bool { return p.Era == era })
}

// covers reports whether the receiver has had an effect, or one that was sent after it.
func (c *cursor) covers(p wire.Position) bool {
	i := c.find(p.Era)
	return p == wire.Position{} || (i >= 0 && p.Number <= c.Eras[i].Number && p.Emitted <= c.Eras[i].Emitted)
}

// latest is the effect that the receiver has had last, or the zero Position.
func (c *cursor) latest() (p wire.Position) {
	if len(c.Eras) > 0 {
		p = c.Eras[len(c.Eras)-1]
	}
	return p
}

// advance notes that the receiver has had an effect.
func (c *cursor) advance(p wire.Position) {
	if i := c.find(p.Era); i >= 0 {
		c.Eras = slices.Delete(c.Eras, i, i+1)
	} else if len(c.Eras) == wire.MaxEras {
		c.Eras = slices.Delete(c.Eras, 0, 1)
	}
	c.Eras = append(c.Eras, p)
}

// comparison is how a receiver stands to a lane.
type comparison struct {
	had   int  // how many of the waiting effects it is past
	ahead bool // it has had others, of a history that a restore has undone here
}

// compare takes a whole lane, which is a link's. After an error, to send could lose a message or repeat one.
func (c *cursor) compare(lane replica.Lane) (result comparison, _ error) {
	link, latest := lane.Link, c.latest()
	// One that is not covered, before one that is, was skipped by an operator before a restore.
	for i, effect := range lane.Effects {
		if c.covers(effect.Position) {
			result.had = i + 1
		}
	}
	waits := result.had > 0 && latest == lane.Effects[result.had-1].Position
	skipped := latest.Era == link.Left.Era && latest.Number <= link.Left.Number // while it was on its way
	ours := waits || skipped || latest == link.Delivered || latest == wire.Position{}
	lacks := func(p wire.Position) bool { return p.Era != 0 && p.Era != lane.Era && c.find(p.Era) < 0 }
	forgotten := len(c.Eras) == wire.MaxEras &&
		(lacks(link.Delivered) || slices.ContainsFunc(lane.Effects, func(e *wire.EffectItem) bool { return lacks(e.Position) }))
	switch {
	case c.Sender != link.Sender:
		return result, errOtherSender
	case link.Receiver != 0 && c.Receiver != link.Receiver:
		return result, errOtherReceiver
	case link.Accepts:
		return result, nil
	case forgotten:
		return result, errTooOld
	case !waits && !c.covers(link.Delivered):
		return result, errGoneBack
	case !ours && c.find(lane.Era) >= 0:
		return result, errForked
	}
	result.ahead = !ours
	return result, nil
}
