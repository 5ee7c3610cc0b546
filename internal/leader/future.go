package leader

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/outcome"
)

// errorOf waits for a future, until Close gives up.
//
// A raft that shuts down never answers for entries that have committed and wait
// for the state machine. Its futures have an exported field, ShutdownCh, that
// ends such a wait, but raft leaves it nil for entries and hides their type.
// Only Error reads the field, so setting it here races with nothing.
func (s *Server) errorOf(future raft.Future) error {
	if v := reflect.Indirect(reflect.ValueOf(future)); v.Kind() == reflect.Struct {
		abandoned := reflect.ValueOf(s.abandoned)
		if field := v.FieldByName("ShutdownCh"); field.CanSet() && field.Type() == abandoned.Type() {
			field.Set(abandoned)
		}
	}
	err := future.Error()
	if errors.Is(err, raft.ErrRaftShutdown) && s.closing.Err() != nil {
		return fmt.Errorf("%w: %w", outcome.ErrClosed, err)
	}
	return err
}
