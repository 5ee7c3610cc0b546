package boltstate_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/boltstate"
	"github.com/raftonce/raftonce/typed"
)

var visit = typed.NewCommand[string, uint64]("visit")

// countVisit returns how often a page has been visited.
func countVisit(tx *bbolt.Tx, _ *raftonce.Context, page string) (uint64, error) {
	pages, err := tx.CreateBucketIfNotExists([]byte("pages"))
	if err != nil {
		return 0, err
	}
	visits, _ := binary.Uvarint(pages.Get([]byte(page)))
	return visits + 1, pages.Put([]byte(page), binary.AppendUvarint(nil, visits+1))
}

func openVisits(dir string) (*boltstate.State, error) {
	return boltstate.Open(filepath.Join(dir, "state.db"), typed.NewHandlers(typed.On(visit, countVisit)))
}

// serve starts a node on dir, visits one page under each key, and stops.
func serve(ctx context.Context, dir string, keys ...string) error {
	state, err := openVisits(dir)
	if err != nil {
		return err
	}
	defer func() { _ = state.Close() }() // after the node
	node, err := raftonce.Start(raftonce.Config{ID: "n1", Addr: "127.0.0.1:0", Dir: dir, Service: state, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer func() { _ = node.Close() }()
	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{node.Addr()}})
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	for _, key := range keys {
		visits, err := visit.Submit(ctx, client, "/home", raftonce.WithKey(key))
		fmt.Println(key, visits, err)
	}
	return nil
}

func Example() {
	dir, err := os.MkdirTemp("", "visits")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	for _, keys := range [][]string{{"ann", "bob"}, {"bob", "cy"}} { // with a restart between
		if err := serve(context.Background(), dir, keys...); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// ann 1 <nil>
	// bob 2 <nil>
	// bob 2 <nil>
	// cy 3 <nil>
}
