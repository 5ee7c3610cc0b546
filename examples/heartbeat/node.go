package main

import (
	"strconv"

	"github.com/raftonce/raftonce"
)

// A node runs the three services on raftonce.
type node struct {
	*raftonce.Node
	services [serviceCount]*service
}

func startNode(cfg replicaConfig) (replica, error) {
	peers := make(map[string]string)
	for id, addr := range cfg.addrs {
		peers[strconv.Itoa(id)] = addr
	}
	services := newServices()
	n, err := raftonce.Start(raftonce.Config{
		ID:       strconv.Itoa(cfg.id),
		Addr:     cfg.addrs[cfg.id],
		Dir:      nodeDir(cfg.dir, cfg.id),
		Peers:    peers,
		Service:  raftonce.Group(services[0], services[1], services[2]),
		TuneRaft: tuneRaft,
		Logger:   cfg.logger,
	})
	if err != nil {
		return nil, err
	}
	return &node{n, services}, nil
}

func (n *node) report() (report, error) {
	status := n.Status()
	r := report{
		Leader:  status.Leader,
		Applied: status.Applied,
		Waiting: uint64(status.Offers),
		Dropped: status.Duplicates,
	}
	err := n.ReadStale(func() { r.Services = copyStates(n.services) })
	return r, err
}
