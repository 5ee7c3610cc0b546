package test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/raftonce/raftonce"
)

func TestHandlerCanReportBackWhileTheBacklogHoldsOtherCommands(t *testing.T) {
	t.Parallel()
	var self atomic.Pointer[raftonce.Node]
	service := newScript()
	node := startAlone(t, raftonce.Config{
		Service: service, Limits: raftonce.Limits{MaxBacklogBytes: 1},
		Effects: func(ctx context.Context, effect raftonce.Effect) error {
			_, err := self.Load().Apply(ctx, append([]byte("done "), effect.Body...), raftonce.WithKey(effect.ID))
			return err
		},
	})
	self.Store(node)
	client := dial(t, node.Addr())
	emit := "effect " + strings.Join(numbered("e", 3), ";effect ")
	submit(t, client, emit, "1")
	submit(t, client, "held", "5")
	wantItems(t, service.list, emit, "done e1", "done e2", "done e3", "held")
}
