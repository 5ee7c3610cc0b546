package member

import (
	"errors"
	"fmt"

	"github.com/raftonce/raftonce/internal/storage"
)

// Ready says why the node is not a working member, or is nil.
func (m *Member) Ready() error {
	m.mu.Lock()
	stage, obstacle := m.identity.Stage, m.obstacle
	m.mu.Unlock()
	if stage != storage.Member {
		return errors.Join(fmt.Errorf("it is not a member yet (%s)", stage), obstacle)
	}
	if _, known := m.find(m.ID); !known {
		return errors.New("it has been removed from the cluster")
	}
	return nil
}
