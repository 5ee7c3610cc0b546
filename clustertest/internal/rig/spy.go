package rig

import (
	"io"
	"sync/atomic"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/replica"
)

// spy reports the machine's running hash after each entry that called the
// service. It must pass on every optional interface that a Service can have.
type spy struct {
	raftonce.Service
	id       string
	reporter reporter
	machine  atomic.Pointer[replica.Machine] // nil while the node starts

	index uint64 // of the last call, or 0; guarded by the machine's lock
}

func (s *spy) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	if c.Index() != s.index {
		s.report()
		s.index = c.Index()
	}
	return s.Service.Apply(c, cmd)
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
