package rig

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/raftonce/raftonce"
)

// egoist replies with its node's ID.
type egoist struct {
	raftonce.Service // it is never asked for a snapshot
	id               string
}

func (e egoist) Apply(*raftonce.Context, []byte) ([]byte, error) { return []byte(e.id), nil }

func TestANodeThatSaysItHasDivergedIsRemembered(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	r, err := New(Config{Nodes: 2, Dir: t.TempDir(), Service: func(id string) raftonce.Service { return egoist{id: id} }})
	must(err)
	defer func() { must(r.Close()) }()
	must(r.StartAll())
	must(r.Journal.Divergence())

	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	client, err := raftonce.Dial(ctx, r.ClientConfig("c"))
	must(err)
	defer func() { _ = client.Close() }()
	must(Poll(func() error {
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
