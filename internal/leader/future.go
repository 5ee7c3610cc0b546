package leader

import (
	"reflect"

	"github.com/hashicorp/raft"
)

// await returns a future's error, or raft.ErrRaftShutdown once Close has given up.
//
// A raft that shuts down never answers for entries that have committed and wait
// for the state machine. Its futures have an exported field, ShutdownCh, that
// ends such a wait, but raft leaves it nil for entries and hides their type.
// Only Error reads the field, so setting it here races with nothing.
func (s *Server) await(future raft.Future) error {
	if v := reflect.Indirect(reflect.ValueOf(future)); v.Kind() == reflect.Struct {
		gaveUp := reflect.ValueOf(s.gaveUp)
		if field := v.FieldByName("ShutdownCh"); field.CanSet() && field.Type() == gaveUp.Type() {
			field.Set(gaveUp)
		}
	}
	return future.Error()
}
