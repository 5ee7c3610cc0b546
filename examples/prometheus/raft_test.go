//go:build hashicorpmetrics

package main

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
)

func TestRaftsOwnMetricsShareTheSink(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	handler, err := exportMetrics()
	must(t, err)
	node, err := raftonce.Start(raftonce.Config{
		ID: awkwardID, Addr: "127.0.0.1:0", Dir: t.TempDir(), Service: newService(), Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	defer func() { _ = node.Close() }()
	awaitValues(ctx, t, handler, map[string]float64{"raft_commitTime": positive, "raftonce_leader": 1})
}
