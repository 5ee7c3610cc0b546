package raftonce_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/raftonce/raftonce"
)

// startDemoNode starts a cluster of one, as the package's example does. ctx bounds
// the example's waits.
func startDemoNode(cfg raftonce.Config) (ctx context.Context, node *raftonce.Node, stop func()) {
	dir, err := os.MkdirTemp("", "demo-")
	orPanic(err)
	cfg.ID, cfg.Addr, cfg.Dir, cfg.Logger = "a", "127.0.0.1:0", dir, slog.New(slog.DiscardHandler)
	node, err = raftonce.Start(cfg)
	orPanic(err)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	return ctx, node, func() {
		cancel()
		orPanic(node.Close())
		orPanic(os.RemoveAll(dir))
	}
}

// startDemo is startDemoNode with a client.
func startDemo(cfg raftonce.Config) (ctx context.Context, client *raftonce.Client, stop func()) {
	ctx, node, stopNode := startDemoNode(cfg)
	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{node.Addr()}})
	orPanic(err)
	return ctx, client, func() {
		orPanic(client.Close())
		stopNode()
	}
}

func orPanic(err error) {
	if err != nil {
		panic(err)
	}
}

func pollUntil(ctx context.Context, done func() bool) {
	for tick := time.Tick(5 * time.Millisecond); !done(); <-tick {
		orPanic(ctx.Err())
	}
}

// A diary notes each command, and answers any query with its notes. Other
// examples' services embed it for their state.
type diary struct{ notes string }

func (d *diary) note(format string, args ...any) { d.notes += fmt.Sprintf(format+"\n", args...) }

func (d *diary) Apply(_ *raftonce.Context, cmd []byte) ([]byte, error) {
	d.note("%s", cmd)
	return nil, nil
}

func (d *diary) Query(*raftonce.QueryContext, []byte) ([]byte, error) { return []byte(d.notes), nil }

func (d *diary) Snapshot() (io.WriterTo, error) { return strings.NewReader(d.notes), nil }

func (d *diary) Restore(r io.Reader) error {
	notes, err := io.ReadAll(r)
	d.notes = string(notes)
	return err
}

// printDiary prints a diary's notes, once it has at least n.
func printDiary(ctx context.Context, client *raftonce.Client, n int) {
	var notes string
	pollUntil(ctx, func() bool {
		answer, err := client.Query(ctx, nil)
		orPanic(err)
		notes = string(answer)
		return strings.Count(notes, "\n") >= n
	})
	fmt.Print(notes)
}
