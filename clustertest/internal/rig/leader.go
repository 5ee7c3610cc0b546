package rig

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/network"
)

var errNoLeader = errors.New("no node leads a quorum")

// Poll calls try until it returns nil, for as long as the tempo's patience, or until the rig is closed.
func (r *Rig) Poll(try func() error) error {
	for start := time.Now(); ; {
		err := try()
		if err == nil {
			return nil
		}
		if time.Since(start) > r.Tempo.Patience {
			return fmt.Errorf("after %v: %w", r.Tempo.Patience, err)
		}
		select {
		case <-time.After(1 + rand.N(r.Tempo.Beat)): // at an even pace, it could keep missing what comes and goes
		case <-r.closed:
			return err
		}
	}
}

// Leading returns the node that leads now and can reach a quorum, or "".
func (r *Rig) Leading() (leader string) {
	var term uint64
	for _, id := range r.IDs() {
		if m := r.awake(id); m != nil && r.hasQuorum(id) {
			if s, err := m.status(); err == nil && s.Leads && s.Term > term {
				leader, term = id, s.Term
			}
		}
	}
	return leader
}

// Connected reports whether neither link between two hosts is cut.
func (r *Rig) Connected(a, b string) bool {
	cut := r.Net.State().Cut
	return !cut[network.Link{From: a, To: b}] && !cut[network.Link{From: b, To: a}]
}

func (r *Rig) hasQuorum(id string) bool {
	reached := 0
	for _, other := range r.IDs() {
		if r.Awake(other) && r.Connected(id, other) {
			reached++
		}
	}
	return reached > len(r.IDs())/2
}

// Leader waits for a leader that can reach a quorum.
func (r *Rig) Leader() (id string, err error) {
	err = r.Poll(func() error {
		if id = r.Leading(); id == "" {
			return errNoLeader
		}
		return nil
	})
	return id, err
}

// Transfer asks the leader, once, to hand over to a node.
func (r *Rig) Transfer(to string) error {
	from := r.Leading()
	m := r.awake(from)
	if m == nil {
		return errNoLeader
	}
	if from == to {
		return nil
	}
	if r.stillStalled(m, to) {
		_, err := m.barrier() // gives it something to catch up with
		return errors.Join(fmt.Errorf("%s has not caught up since a transfer to it failed", to), err)
	}
	r.Log.Printf("transfer from %s to %s", from, to)
	err := m.transfer(to)
	if err != nil {
		s, _ := m.status()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.stalled[to] = s
	}
	return err
}

// stillStalled reports whether a transfer to a node has failed in this term, and
// nothing new has reached the node since. Another could then leave two of raft's
// goroutines blocked for good (hashicorp/raft#696), and fail a test for leaks.
func (r *Rig) stillStalled(leader member, id string) bool {
	r.mu.Lock()
	then := r.stalled[id]
	r.mu.Unlock()
	if now, _ := leader.status(); now.Term != then.Term {
		return false
	}
	m := r.awake(id)
	if m == nil {
		return true
	}
	s, _ := m.status()
	return s.LastIndex <= then.LastIndex
}

// MakeLeader hands the lead on until a node has it.
func (r *Rig) MakeLeader(id string) error {
	if r.awake(id) == nil {
		return fmt.Errorf("%s cannot lead: it is down or frozen", id)
	}
	return r.Poll(func() error {
		err := r.Transfer(id)
		if r.Leading() == id {
			return nil
		}
		return errors.Join(fmt.Errorf("%s does not lead", id), err)
	})
}
