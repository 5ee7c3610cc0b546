// Package pair links two simulated clusters both ways, plays their operator, and checks that
// each has had the other's messages.
package pair

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/probe"
	"github.com/raftonce/raftonce/clustertest/internal/rig"
	"github.com/raftonce/raftonce/clustertest/internal/schedule"
)

// ErrAbandoned ends the run of one side, after that of the other has failed.
var ErrAbandoned = errors.New("the other cluster has failed")

// Side is one cluster of a pair. It is a schedule.Partner, for a plan of one round.
type Side struct {
	// Set these before either side runs.
	Sim   *rig.Simulation
	Probe *probe.Load

	other          *Side
	lanes          []string
	whole, drained chan struct{}
	ended          context.Context
	end            context.CancelFunc
	operator       sync.WaitGroup

	// These may be read once End has returned.
	losses schedule.Losses
	told   told
}

// told is what the operator has found the probe's link to say.
type told struct {
	stopped, ahead bool
}

// New returns two sides, on each of which the probe's lane and the given ones lead to the other.
func New(lanes []string) [2]*Side {
	var sides [2]*Side
	for i := range sides {
		sides[i] = &Side{lanes: append([]string{probe.LinkLane}, lanes...), whole: make(chan struct{}), drained: make(chan struct{})}
		sides[i].ended, sides[i].end = context.WithCancel(context.Background())
	}
	sides[0].other, sides[1].other = sides[1], sides[0]
	return sides
}

// Configure gives a node its links, and has it refuse one of the probe's messages now and then.
func (s *Side) Configure(c *raftonce.Config) {
	c.Links = map[string]raftonce.ClientConfig{}
	for _, lane := range s.lanes {
		link := s.other.Sim.ClientConfig(probe.LinkHost)
		link.Name = lane
		c.Links[lane] = link
	}
	check := c.Check
	c.Check = func(cmd []byte) error {
		switch {
		case probe.IsMessage(cmd) && rand.IntN(40) == 0:
			return errors.New("the kit refuses this message on purpose")
		case check != nil:
			return check(cmd)
		}
		return nil
	}
}

// Founded waits until no restore can go back to before the links, and sets the operator to work.
func (s *Side) Founded() error {
	s.operator.Go(s.operate)
	return s.Sim.Poll(func() error {
		for _, id := range s.Sim.IDs() {
			if !s.Sim.HasLink(id, probe.LinkLane) {
				return fmt.Errorf("the log of %s does not have its links", id)
			}
		}
		return nil
	})
}

// operate resets every link that asks for it, on any node that believes that it leads.
func (s *Side) operate() {
	for {
		select {
		case <-time.After(s.Sim.Tempo.Heartbeats(3)):
		case <-s.ended.Done():
			return
		}
		for _, id := range s.Sim.IDs() {
			if node, _ := s.Sim.Local(id); node != nil && s.Sim.Awake(id) {
				s.resetLinks(node)
			}
		}
	}
}

func (s *Side) resetLinks(node *raftonce.Node) {
	ctx, cancel := context.WithTimeout(s.ended, s.Sim.Tempo.Heartbeats(10))
	defer cancel()
	for _, link := range node.Links() {
		stopped, ahead := link.State == raftonce.LinkStopped, link.State == raftonce.LinkUp && link.Problem != ""
		if !stopped && !ahead {
			continue
		}
		err := node.ResetLink(ctx, link.Lane)
		s.Sim.Log.Printf("reset the link %q, which says %q: %v", link.Lane, link.Problem, err)
		if link.Lane == probe.LinkLane && !errors.Is(err, raftonce.ErrNotApplied) {
			s.told = told{s.told.stopped || stopped, s.told.ahead || ahead}
		}
	}
}

// Settle waits until both clusters are whole, and then until their links have delivered all.
func (s *Side) Settle(losses schedule.Losses) error {
	s.losses = losses
	if err := s.meet(s.whole, s.other.whole); err != nil {
		return err
	}
	if err := s.Probe.PostLast(); err != nil {
		return err
	}
	if err := awaitDrained(func() error { return s.Sim.Poll(s.checkDrained) }, s.waiting); err != nil {
		return err
	}
	return s.meet(s.drained, s.other.drained)
}

func (s *Side) meet(own, others chan struct{}) error {
	close(own)
	select {
	case <-others:
		return nil
	case <-s.other.ended.Done():
	}
	select {
	case <-others:
		return nil
	default:
		return ErrAbandoned
	}
}

// awaitDrained calls poll again for as long as the effects that wait get fewer. After a long
// outage, the reports of a lane that works off its backlog can feed a link for many minutes.
func awaitDrained(poll func() error, waiting func() int) error {
	for before := math.MaxInt; ; {
		err := poll()
		if err == nil {
			return nil
		}
		left := waiting()
		if left >= before {
			return err
		}
		before = left
	}
}

// waiting counts the effects that the leader has yet to hand over, or is math.MaxInt if none leads.
func (s *Side) waiting() int {
	node, _ := s.Sim.Local(s.Sim.Leading())
	if node == nil {
		return math.MaxInt
	}
	left := node.Status().Effects
	s.Sim.Log.Printf("%d effects still wait", left)
	return left
}

func (s *Side) checkDrained() error {
	if _, err := s.Sim.Committed(); err != nil {
		return err
	}
	var links []raftonce.LinkStatus
	if node, _ := s.Sim.Local(s.Sim.Leading()); node != nil {
		links = node.Links()
	}
	for _, link := range links {
		if link.State != raftonce.LinkUp || link.Waiting > 0 || link.Problem != "" {
			return fmt.Errorf("both clusters are whole, and the link %q is %s, with %d waiting: %q", link.Lane, link.State, link.Waiting, link.Problem)
		}
	}
	if len(links) == 0 {
		return errors.New("no leader shows its links")
	}
	return nil
}

// End is for a side whose run has ended, well or not.
func (s *Side) End() {
	s.end()
	s.operator.Wait()
}

// Check holds what this side has posted against what the other has had, once both have
// ended well. It returns the number of those that have arrived.
func (s *Side) Check() (arrived int, _ error) {
	d := delivery{posted: s.Probe.Posted, arrived: s.other.Probe.Arrived, sender: s.losses, receiver: s.other.losses, told: s.told}
	return len(d.arrived), d.check()
}
