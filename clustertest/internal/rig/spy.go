package rig

import (
	"fmt"
	"io"
	"sync/atomic"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
	"github.com/raftonce/raftonce/internal/replica"
)

// spy reports the machine's running hash after each entry that called the
// service, and checks the invariant after each call.
type spy struct {
	wrap.Inner
	id        string
	reporter  reporter
	invariant func(raftonce.Service) error    // may be nil
	machine   atomic.Pointer[replica.Machine] // nil while the node starts

	// These are guarded by the machine's lock.
	index  uint64 // of the last call, or 0
	format uint64 // of the log, before that call's batch
}

func (s *spy) enter(c *raftonce.Context) {
	if c.Index() != s.index {
		s.report()
		s.index = c.Index()
		if m := s.machine.Load(); m != nil {
			s.format = m.Progress().Versions.Format
		}
	}
}

func (s *spy) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	s.enter(c)
	reply, err := s.Service.Apply(c, cmd)
	s.check()
	return reply, err
}

func (s *spy) SessionOpened(c *raftonce.Context, session raftonce.Session) {
	s.enter(c)
	s.Inner.SessionOpened(c, session)
	s.check()
}

func (s *spy) SessionEnded(c *raftonce.Context, session raftonce.Session, why raftonce.EndReason) {
	s.enter(c)
	s.Inner.SessionEnded(c, session, why)
	s.check()
}

func (s *spy) VersionRaised(c *raftonce.Context, from uint64) {
	s.enter(c)
	s.Inner.VersionRaised(c, from)
	s.check()
}

func (s *spy) Restore(r io.Reader) error {
	s.report()
	s.index = 0
	err := s.Service.Restore(r)
	if err == nil {
		s.check()
	}
	return err
}

func (s *spy) check() {
	if s.invariant == nil {
		return
	}
	if err := s.invariant(s.Service); err != nil && s.index == 0 {
		s.reporter.broke(s.id, fmt.Errorf("after a Restore: %w", err))
	} else if err != nil {
		s.reporter.broke(s.id, fmt.Errorf("in entry %d: %w", s.index, err))
	}
}

// report may be called until the entry after s.index has changed the hash.
func (s *spy) report() {
	if m := s.machine.Load(); m != nil && s.index != 0 {
		// A lower index means that the entry is in a batch that has not ended. The hash starts
		// again as the format rises, which calls no service.
		if p := m.Progress(); p.Index >= s.index && p.Versions.Format == s.format {
			s.reporter.hashed(s.id, s.index, p.Hash)
		}
	}
}
