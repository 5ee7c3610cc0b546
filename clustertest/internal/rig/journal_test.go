package rig

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

// egoist replies with its node's ID.
type egoist struct {
	raftonce.Service // it is never asked for a snapshot
	id               string
}

func (e egoist) Apply(*raftonce.Context, []byte) ([]byte, error) { return []byte(e.id), nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, nodes int, service func(string) raftonce.Service) (*Rig, context.Context, *raftonce.Client) {
	r, err := New(Config{Nodes: nodes, Dir: t.TempDir(), Tempo: tempo.Real, Service: func(id, _ string) (raftonce.Service, error) { return service(id), nil }})
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	must(t, r.StartAll())
	ctx, cancel := context.WithTimeout(t.Context(), r.Tempo.Patience)
	t.Cleanup(cancel)
	client, err := raftonce.Dial(ctx, r.ClientConfig("c"))
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return r, ctx, client
}

func TestANodeThatSaysItHasDivergedIsRemembered(t *testing.T) {
	r, ctx, client := start(t, 2, func(id string) raftonce.Service { return egoist{id: id} })
	must(t, r.Journal.Divergence())
	must(t, r.Poll(func() error {
		_, err := client.Submit(ctx, nil)
		if stopped := r.Stopped(); r.Journal.Divergence() == nil {
			return errors.Join(errors.New("no node has said so"), err, stopped)
		}
		return nil
	}))
	if err := r.Journal.Divergence(); !strings.Contains(err.Error(), "diverged by entry") {
		t.Errorf("got %v", err)
	}
}

// brittle panics at any command.
type brittle struct{ raftonce.Service }

func (brittle) Apply(*raftonce.Context, []byte) ([]byte, error) { panic("an accident") }

func TestANodeThatFailedUnseenBeforeAKillIsRemembered(t *testing.T) {
	r, ctx, client := start(t, 1, func(string) raftonce.Service { return brittle{} })
	must(t, errors.Join(r.Kill("n1"), r.Start("n1"), r.Journal.Failure()))
	node, _ := r.Local("n1")
	_, err := client.SubmitAsync(ctx, nil)
	must(t, err)
	select {
	case <-node.Done():
	case <-ctx.Done():
		t.Fatal("the node is still running")
	}
	must(t, r.Kill("n1"))
	if err := r.Journal.Failure(); err == nil || !strings.Contains(err.Error(), "an accident") {
		t.Errorf("got %v", err)
	}
}
