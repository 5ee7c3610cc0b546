package pair

import (
	"errors"
	"fmt"

	"github.com/raftonce/raftonce/clustertest/internal/schedule"
)

// delivery is the story of one link. The messages are those of the histories that have lasted. Each has a number
// of its own, in every history.
type delivery struct {
	posted, arrived  []uint64
	sender, receiver schedule.Losses
	told             told
}

func (d delivery) check() error {
	place := map[uint64]int{}
	for i, n := range d.posted {
		place[n] = i
	}
	had, next, undone := map[uint64]bool{}, 0, false
	for _, n := range d.arrived {
		i, posted := place[n]
		switch {
		case had[n]:
			return fmt.Errorf("message %d arrived twice", n)
		case !posted && d.sender.Count == 0:
			return fmt.Errorf("message %d arrived, and was never posted", n)
		case posted && i < next:
			return fmt.Errorf("message %d arrived after message %d, which was posted later", n, d.posted[next-1])
		case posted:
			next = i + 1
		}
		had[n], undone = true, undone || !posted
	}
	// A receiver that has gone back has lost messages. After a recovery, a sender cannot tell all of its own apart.
	mayLose := d.told.stopped || (d.told.ahead && d.sender.Inexact)
	for _, n := range d.posted {
		if !had[n] && !mayLose {
			return fmt.Errorf("message %d never arrived, and its link did not say so", n)
		}
	}
	switch {
	case d.told.stopped && d.receiver.Count == 0 && !d.sender.Inexact:
		return errors.New("a link stopped, though its receiver never went back")
	case d.told.ahead && d.sender.Count == 0:
		return errors.New("a link found its receiver ahead, though it never went back itself")
	case undone && d.told == told{} && d.sender == schedule.Losses{Count: 1}: // a second restore could undo the report
		return errors.New("a restore undid messages that had arrived, and their link did not say so")
	}
	return nil
}
