package clustertest_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"io"
	"strconv"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for raft's timeouts, so more may run at once than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	// A simulation now and then meets hashicorp/raft#696, which leaves these two blocked.
	goleak.VerifyTestMain(m,
		goleak.IgnoreTopFunction("github.com/hashicorp/raft.(*Raft).leadershipTransfer"),
		goleak.IgnoreTopFunction("github.com/hashicorp/raft.(*Raft).leaderLoop.func2"))
}

const patience = 30 * time.Second

// list appends each command, and replies with its position.
type list struct{ Items []string }

func newList(string) raftonce.Service { return new(list) }

func (l *list) Apply(_ *raftonce.Context, cmd []byte) ([]byte, error) {
	l.Items = append(l.Items, string(cmd))
	return []byte(strconv.Itoa(len(l.Items))), nil
}

func (l *list) Snapshot() (io.WriterTo, error) { return asJSON(l) }
func (l *list) Restore(r io.Reader) error      { return json.NewDecoder(r).Decode(l) }

func asJSON(state raftonce.Service) (io.WriterTo, error) {
	b, err := json.Marshal(state)
	return bytes.NewReader(b), err
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func submit(t *testing.T, client *raftonce.Client, cmd string) string {
	t.Helper()
	reply, err := client.Submit(bounded(t), []byte(cmd))
	if err != nil {
		t.Fatalf("submit %q: %v", cmd, err)
	}
	return string(reply)
}

// appendAt submits a command to a list, which must put it at position.
func appendAt(t *testing.T, client *raftonce.Client, position int) {
	t.Helper()
	want := strconv.Itoa(position)
	if got := submit(t, client, "item "+want); got != want {
		t.Fatalf("the command landed at position %s, want %s", got, want)
	}
}

func identical(t *testing.T, c *clustertest.Cluster) {
	t.Helper()
	if err := c.CheckReplicas(); err != nil {
		t.Fatal(err)
	}
}

func offer[T any](to chan<- T, v T) {
	select {
	case to <- v:
	default:
	}
}
