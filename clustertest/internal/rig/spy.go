package rig

import (
	"io"
	"sync/atomic"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
	"github.com/raftonce/raftonce/internal/replica"
)

// spy reports the machine's running hash after each entry that called the
// service.
type spy struct {
	wrap.Inner
	id       string
	reporter reporter
	machine  atomic.Pointer[replica.Machine] // nil while the node starts

	index uint64 // of the last call, or 0; guarded by the machine's lock
}

func (s *spy) enter(c *raftonce.Context) {
	if c.Index() != s.index {
		s.report()
		s.index = c.Index()
	}
}

func (s *spy) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	s.enter(c)
	return s.Service.Apply(c, cmd)
}

func (s *spy) SessionOpened(c *raftonce.Context, session raftonce.Session) {
	s.enter(c)
	s.Inner.SessionOpened(c, session)
}

func (s *spy) SessionEnded(c *raftonce.Context, session raftonce.Session, why raftonce.EndReason) {
	s.enter(c)
	s.Inner.SessionEnded(c, session, why)
}

func (s *spy) Restore(r io.Reader) error {
	s.report()
	s.index = 0
	return s.Service.Restore(r)
}

// report may be called until the entry after s.index has changed the hash.
func (s *spy) report() {
	if m := s.machine.Load(); m != nil && s.index != 0 {
		s.reporter.hashed(s.id, s.index, m.Progress().Hash)
	}
}
