package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/disk"
	"github.com/raftonce/raftonce/clustertest/internal/network"
	"github.com/raftonce/raftonce/internal/storage"
)

// This file has what an operator, or the program around a node, does to a simulated cluster.

// mendHeartbeats is how long an operator waits for a mend. The follower applies nothing meanwhile.
const mendHeartbeats = 15

// claimant returns a node that is awake and believes that it leads, or nil.
func (s *Simulation) claimant() *life {
	ids := s.IDs()
	for _, i := range rand.Perm(len(ids)) {
		if l, _ := s.awake(ids[i]).(*life); l != nil && l.node.Raft().State() == raft.Leader {
			return l
		}
	}
	return nil
}

// Apply calls Node.Apply on a node that believes that it leads, and returns what a Client would.
func (s *Simulation) Apply(ctx context.Context, cmd []byte, opts ...raftonce.SubmitOption) ([]byte, error) {
	l := s.claimant()
	if l == nil {
		return nil, fmt.Errorf("%w: %w", raftonce.ErrNotApplied, errNoLeader)
	}
	result, err := l.node.Apply(ctx, cmd, opts...)
	if l.unplugged() {
		return nil, fmt.Errorf("%w: the caller has crashed with its node", raftonce.ErrUnknownOutcome)
	}
	if failure, failed := result.Response.(error); failed && err == nil {
		return nil, &raftonce.ServiceError{Message: failure.Error()}
	}
	reply, _ := result.Response.([]byte)
	return reply, err
}

// Flood keeps up to so many of raft's barriers in flight while a node leads, until ctx ends.
func (s *Simulation) Flood(ctx context.Context, id string, entries int) {
	s.Log.Printf("when %s leads, its program adds %d entries at a time", id, entries)
	defer s.Log.Printf("the program of %s adds no more entries", id)
	for pause := s.Tempo.Heartbeat / 2; ctx.Err() == nil; time.Sleep(rand.N(pause)) {
		if l, _ := s.awake(id).(*life); l != nil {
			r := l.node.Raft()
			for room := entries - int(r.LastIndex()-r.CommitIndex()); room > 0 && r.State() == raft.Leader && ctx.Err() == nil; room-- {
				r.Barrier(pause)
			}
		}
	}
}

// Backup returns a backup from the leader.
func (s *Simulation) Backup() ([]byte, error) {
	l := s.claimant()
	if l == nil {
		return nil, errNoLeader
	}
	s.Log.Printf("take a backup from %s", l.ID)
	ctx, cancel := context.WithTimeout(l.host.Life(), l.patience)
	defer cancel()
	var backup bytes.Buffer
	err := l.node.Backup(ctx, &backup)
	return backup.Bytes(), errors.Join(err, ctx.Err())
}

// MendNode has the leader replace a follower's state with its own.
func (s *Simulation) MendNode(id string) error {
	l := s.claimant()
	if l == nil {
		return errNoLeader
	}
	s.Log.Printf("have %s mend %s", l.ID, id)
	ctx, cancel := context.WithTimeout(l.host.Life(), s.Tempo.Heartbeats(mendHeartbeats))
	defer cancel()
	return l.inside.Mend(ctx, id)
}

// Refound gives the cluster up, and makes a new one of a single node: from the backup, or
// with none, from that node's own disk. It leaves every node down, and the others wiped.
func (s *Simulation) Refound(founder string, backup []byte) (err error) {
	s.Disarm()
	for _, id := range s.IDs() {
		if id == founder && backup == nil {
			err = errors.Join(err, s.Kill(id))
		} else {
			err = errors.Join(err, s.Wipe(id))
		}
	}
	s.Journal.forget()
	p, stores := s.place(founder), s.Disk(founder).Mount(disk.Options{Monotonic: s.hardware.Monotonic, Delay: func(disk.Store) {}})
	cfg := raftonce.Config{
		ID: founder, Dir: p.Dir, Peers: p.Peers,
		Listener: &local{stores: func(given *storage.Stores) { *given = stores.Stores(s.hardware.Segments) }},
		Logger:   newLogger(s.Log, slog.LevelInfo),
	}
	if backup == nil {
		s.Log.Printf("recover from the disk of %s", founder)
		return errors.Join(err, raftonce.Recover(cfg, nil))
	}
	s.Log.Printf("restore the backup on %s", founder)
	return errors.Join(err, raftonce.Restore(cfg, bytes.NewReader(backup), nil))
}

// Committed has a leader commit an entry, and returns how far it has applied by then.
func (s *Simulation) Committed() (index uint64, err error) {
	err = s.askLeader(func(l *life) (err error) {
		index, err = l.barrier()
		return err
	})
	return index, err
}

// copyHost is where a copy of a node runs.
const copyHost = "copy"

// RunCopy starts a second node on a copy of one's disk, at an address of its own. It returns
// an error unless that one is refused within limit.
func (s *Simulation) RunCopy(id string, limit time.Duration) error {
	if err := s.reserve(copyHost); err != nil {
		return err
	}
	s.Log.Printf("start a copy of %s", id)
	p := s.place(id)
	p.Peers[id] = s.address(copyHost)
	twin, err := s.launchOn(copyHost, s.Disk(id).Copy(), p)
	if err != nil {
		return err
	}
	s.Net.Change(func(state *network.State) { state.Down[copyHost] = false })
	select {
	case <-twin.node.Done():
		if err = twin.node.Err(); strings.Contains(err.Error(), "a copy of the other's directory") {
			err = nil
		}
	case <-time.After(limit):
		err = fmt.Errorf("a copy of %s has run beside it for %v, and has not been refused", id, limit)
	}
	s.Net.Change(func(state *network.State) { state.Down[copyHost] = true })
	return errors.Join(err, twin.stop(false))
}
