package rig

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/raftonce/raftonce"
)

// keptCaptures is how many of the leader's states wait for followers to reach them.
const keptCaptures = 16

// Compare waits until the nodes that are awake have applied all that is
// committed, and returns how they differ.
func (r *Rig) Compare() error {
	if err := r.Stopped(); err != nil {
		return err
	}
	c := &comparison{Rig: r}
	if err := r.Poll(c.begin); err != nil {
		return err
	}
	err := r.Poll(c.advance)
	// The journal knows where a difference began.
	return cmp.Or(r.Journal.Broken(), r.Journal.Difference(), c.difference, r.Journal.Divergence(), err)
}

// Stopped says which nodes have stopped by themselves.
func (r *Rig) Stopped() (err error) {
	for _, id := range r.IDs() {
		err = errors.Join(err, r.Err(id))
	}
	return err
}

// Err says why a node that is awake has stopped by itself, or is nil.
func (r *Rig) Err(id string) (stopped error) {
	if m := r.awake(id); m != nil {
		_, stopped = m.status()
	}
	return stopped
}

// comparison holds each follower against the leader. Ticks keep the log moving,
// so each is compared at whichever entry it is found.
type comparison struct {
	*Rig
	leader     string
	committed  uint64
	captures   []*capture // the leader's, oldest first
	waiting    []string
	difference error
}

func (c *comparison) begin() (err error) {
	c.leader = c.Leading()
	m := c.awake(c.leader)
	if m == nil {
		return errNoLeader
	}
	c.waiting = slices.DeleteFunc(c.IDs(), func(id string) bool { return id == c.leader })
	c.committed, err = m.barrier()
	return err
}

// advance returns nil when there is no more to learn.
func (c *comparison) advance() error {
	c.difference = c.Stopped()
	err := c.captureLeader()
	c.waiting = slices.DeleteFunc(c.waiting, func(id string) bool {
		behind := c.check(id)
		err = errors.Join(err, behind)
		return behind == nil
	})
	if len(c.waiting) > 0 && c.difference == nil {
		return err
	}
	return nil
}

func (c *comparison) at(index uint64) *capture {
	if i := slices.IndexFunc(c.captures, func(have *capture) bool { return have.Index == index }); i >= 0 {
		return c.captures[i]
	}
	return nil
}

func (c *comparison) captureLeader() error {
	m := c.awake(c.leader)
	if m == nil {
		return errNoLeader
	}
	if s, err := m.status(); err != nil || c.at(s.Index) != nil {
		return err
	}
	latest, err := m.capture()
	if err == nil {
		c.captures = append(c.captures[max(len(c.captures)+1-keptCaptures, 0):], latest)
	}
	return err
}

// check returns an error if the node could not be compared yet.
func (c *comparison) check(id string) error {
	m := c.awake(id)
	if m == nil {
		return nil
	}
	s, err := m.status()
	if err != nil {
		return err
	}
	if c.at(s.Index) == nil {
		return fmt.Errorf("%s is at entry %d, and has not met %s, which is at %d or later", id, s.Index, c.leader, c.committed)
	}
	theirs, err := m.capture()
	if err != nil {
		return err
	}
	ours := c.at(theirs.Index)
	if ours == nil {
		return errMoved
	}
	if err := c.differ(ours, theirs); err != nil && c.difference == nil {
		c.difference = fmt.Errorf("replicas differ at entry %d, on %s and %s: %w", ours.Index, c.leader, id, err)
	}
	return nil
}

func (c *comparison) differ(a, b *capture) error {
	switch {
	case !bytes.Equal(a.Library, b.Library):
		return errors.New("their sessions, replies or emissions are not the same")
	case a.State != b.State:
		return fmt.Errorf("their states are %.200q and %.200q", a.State, b.State)
	case c.cfg.State != nil:
		return nil
	}
	return SameState(a.Service, b.Service, func() raftonce.Service {
		service, _ := c.cfg.Service(c.leader, "") // only one on disk can fail
		return service
	})
}

// SameState compares two snapshots of a service. Their bytes may differ in ways
// that mean nothing, such as a map's order, so then it compares what they restore.
func SameState(a, b []byte, fresh func() raftonce.Service) error {
	if bytes.Equal(a, b) {
		return nil
	}
	x, y := fresh(), fresh()
	if err := errors.Join(x.Restore(bytes.NewReader(a)), y.Restore(bytes.NewReader(b))); err != nil {
		return fmt.Errorf("a snapshot does not restore: %w", err)
	}
	if !reflect.DeepEqual(x, y) {
		return errors.New("their snapshots restore to services that are not deeply equal (if that is harmless, set Config.State)")
	}
	return nil
}
