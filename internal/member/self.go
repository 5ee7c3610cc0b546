package member

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// Self is who this node is. It is safe for concurrent use.
type Self struct {
	cfg     *Config
	process uuid.UUID     // tells this node from another that was started on a copy of its directory
	saving  chan struct{} // holds a token while the identity is changed and stored, which a disk can make long

	mu       sync.Mutex
	identity storage.Identity
	obstacle error // why the node is not a member yet
}

// Addr is where others reach this node.
func (s *Self) Addr() string { return s.cfg.Peers[s.cfg.ID] }

// Identity returns who the node is. Its slices and maps must not be modified.
func (s *Self) Identity() storage.Identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.identity
}

// become changes the identity, on disk first.
func (s *Self) become(change func(*storage.Identity)) error {
	s.saving <- struct{}{}
	defer func() { <-s.saving }()
	identity := s.Identity()
	change(&identity)
	if err := s.cfg.Disk.SaveIdentity(identity); err != nil {
		return s.cfg.Disk.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.identity, s.obstacle = identity, nil
	return nil
}

func (s *Self) noteObstacle(obstacle error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.obstacle = obstacle
}

// checkJoined says why the node is not a member yet, or is nil.
func (s *Self) checkJoined() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stage := s.identity.Stage; stage != storage.Member {
		return errors.Join(fmt.Errorf("it is not a member yet (%s)", stage), s.obstacle)
	}
	return nil
}

func speaksRaft(stage storage.Stage) bool {
	return stage == storage.CatchingUp || stage == storage.CaughtUp || stage == storage.Member
}

// Hello is what this node says of itself.
func (s *Self) Hello(purpose wire.Purpose) wire.Hello {
	identity := s.Identity()
	hello := wire.Hello{Purpose: purpose, ID: s.cfg.ID, Cluster: identity.Cluster, Format: wire.Format, ServiceVersion: s.cfg.ServiceVersion}
	if speaksRaft(identity.Stage) {
		hello.Addr, hello.Admission = s.Addr(), identity.Admission.Index
	}
	return hello
}

// HelloToClient names the client's own cluster if this one descends from it, so
// that the client stays to hear what became of its session.
func (s *Self) HelloToClient(theirs wire.Hello) wire.Hello {
	identity := s.Identity()
	hello := wire.Hello{Purpose: wire.ForClient, ID: s.cfg.ID, Cluster: identity.Cluster}
	if slices.Contains(identity.Ancestors, uuid.UUID(theirs.Cluster)) {
		hello.Cluster = theirs.Cluster
		if theirs.Confirms() {
			hello.Descendant = identity.Cluster
		}
	}
	return hello
}

// sharesRaftWith reports whether a node takes part in this cluster's raft. One of another
// cluster can have a member's ID, and its address too.
func (s *Self) sharesRaftWith(p Profile) bool {
	return p.Cluster == s.Identity().Cluster && speaksRaft(p.Stage)
}
