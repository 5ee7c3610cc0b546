package rig

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/raft"
)

// Dump returns a snapshot of the leader's state, with every command that was acked before the call.
func (s *Simulation) Dump() ([]byte, error) {
	l := s.claimant()
	if l == nil {
		return nil, errNoLeader
	}
	if _, err := l.barrier(); err != nil {
		return nil, err
	}
	s.Log.Printf("copy the state of %s", l.ID)
	var dump bytes.Buffer
	_, err := l.inside.Machine.Export(&dump)
	return dump.Bytes(), errors.Join(err, l.host.Life().Err())
}

// Rewind gives a dump to raft's own Restore. If that was tried and failed, it may yet commit.
func (s *Simulation) Rewind(dump []byte) (tried bool, err error) {
	l := s.claimant()
	if l == nil {
		return false, errNoLeader
	}
	s.Log.Printf("call raft's Restore on %s", l.ID)
	meta := &raft.SnapshotMeta{Version: raft.SnapshotVersionMax, Size: int64(len(dump))}
	return true, l.bounded(func() error {
		l.rewinding <- struct{}{}
		defer func() { <-l.rewinding }()
		return l.node.Raft().Restore(meta, bytes.NewReader(dump), l.patience)
	})
}

// Refuted reports whether err is that of a node whose state is from a Rewind that failed.
func Refuted(err error) bool { return err != nil && strings.Contains(err.Error(), "never committed") }

// TellOfRewind gives the lead to a node that has seen its state go back, if the log does not say so yet.
// Such a node ends the sessions when it next leads, however late. All nodes must have caught up.
func (s *Simulation) TellOfRewind() error {
	return s.Poll(func() error {
		for _, id := range s.IDs() {
			if l := s.life(id); l != nil && l.inside.Machine.Undone() {
				return errors.Join(fmt.Errorf("a Restore has undone entries on %s, and no session has ended for it", id), s.Transfer(id))
			}
		}
		return nil
	})
}
