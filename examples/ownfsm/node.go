package main

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/session"
)

// node is a raft with a counter, and an RPC that clients call.
type node struct {
	raft *raft.Raft

	mu      sync.Mutex
	stamped time.Time // when it last made an entry
}

// startCluster starts n nodes. To stay short, they talk and store in memory.
func startCluster(n int) (nodes []*node, _ error) {
	var members raft.Configuration
	transports := make([]*raft.InmemTransport, n)
	for i := range transports {
		var addr raft.ServerAddress
		addr, transports[i] = raft.NewInmemTransport("")
		members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(addr), Address: addr})
	}
	for i, transport := range transports {
		for _, other := range transports {
			transport.Connect(other.LocalAddr(), other)
		}
		config, store := raft.DefaultConfig(), raft.NewInmemStore()
		config.LocalID, config.LogLevel = members.Servers[i].ID, "off"
		r, err := raft.NewRaft(config, &counter{sessions: new(session.Table)}, store, store, raft.NewInmemSnapshotStore(), transport)
		if err != nil {
			return nil, err
		}
		if err := r.BootstrapCluster(members).Error(); err != nil {
			return nil, err
		}
		nodes = append(nodes, &node{raft: r, stamped: time.Now()})
	}
	return nodes, nil
}

// call is the RPC. It answers only after the entry has committed and applied. An error
// speaks of this one attempt.
func (n *node) call(e entry) (result, error) {
	n.mu.Lock()
	// The step is capped, so that the time before this node led expires nobody.
	e.Step, n.stamped = min(time.Since(n.stamped), time.Second), time.Now()
	n.mu.Unlock()
	data, err := json.Marshal(e)
	if err != nil {
		return result{}, ack.NotApplied(err)
	}
	future := n.raft.Apply(data, time.Second)
	if err := future.Error(); err != nil {
		return result{}, ack.Classify(err)
	}
	return future.Response().(result), nil
}
