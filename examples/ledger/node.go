package main

import (
	"encoding/json"
	"errors"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/examples/internal/child"
)

// layout is what every process knows. Its addresses are by the node's ID.
type layout struct {
	Dir         string
	Peers, HTTP map[string]string
}

// view is a node's answer to its parent.
type view struct{ Ready, Leads bool }

// runNode is the life of a node's process.
func runNode(id, encodedLayout string) error {
	child.IgnoreSignals()
	var l layout
	if err := json.Unmarshal([]byte(encodedLayout), &l); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", l.HTTP[id])
	if err != nil {
		return err
	}
	node, err := raftonce.Start(raftonce.Config{ID: id, Addr: l.Peers[id], Dir: filepath.Join(l.Dir, id), Peers: l.Peers, Service: newService()})
	if err != nil {
		return err
	}
	client, err := raftonce.NewClient(raftonce.ClientConfig{Addrs: slices.Collect(maps.Values(l.Peers))})
	if err != nil {
		return errors.Join(err, node.Close())
	}
	server := &http.Server{Handler: api(node, client), ReadTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()

	select {
	case err = <-failed:
	case <-node.Done():
		err = node.Err()
	case err = <-child.Serve(func(struct{}) (view, error) { return view{node.Ready() == nil, node.Status().Leader == id}, nil }):
	}
	err = errors.Join(err, server.Close(), client.Close(), node.Close())
	if errors.Is(err, child.ErrOrphaned) {
		err = errors.Join(err, os.RemoveAll(l.Dir))
	}
	return err
}
