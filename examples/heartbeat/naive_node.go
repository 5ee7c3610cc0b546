package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

// naiveMaxBatch is the most commands in one request.
const naiveMaxBatch = 4096

// A naiveNode is bare hashicorp/raft behind an HTTP endpoint. It injects no
// faults: as long as one leader stays, it has none.
type naiveNode struct {
	raft    atomic.Pointer[raft.Raft] // nil until NewRaft, which starts the FSM, has returned
	fsm     *naiveFSM
	store   *raftboltdb.BoltStore
	server  *http.Server
	ctx     context.Context // ends when the node stops
	stop    context.CancelCauseFunc
	running sync.WaitGroup
	offered chan struct{}

	mu     sync.Mutex
	offers [][]byte // not yet confirmed, oldest first
}

func startNaiveNode(cfg replicaConfig) (replica, error) {
	listener, err := net.Listen("tcp", cfg.addrs[cfg.id])
	if err != nil {
		return nil, err
	}
	n := &naiveNode{offered: make(chan struct{}, 1)}
	n.fsm = &naiveFSM{offer: n.offer, services: newServices()}
	if err := n.startRaft(cfg); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	n.ctx, n.stop = context.WithCancelCause(context.Background())
	n.server = &http.Server{Handler: n, ReadTimeout: naiveTimeout}
	n.running.Go(func() { n.stop(n.server.Serve(listener)) })
	n.running.Go(func() { n.submitOffers(newNaiveClient(cfg.addrs)) })
	return n, nil
}

func (n *naiveNode) startRaft(cfg replicaConfig) error {
	logs := slog.NewLogLogger(cfg.logger.Handler(), slog.LevelWarn).Writer()
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(strconv.Itoa(cfg.id))
	config.LogOutput, config.LogLevel = logs, "WARN"
	config.BatchApplyCh = true // or each command of a batch waits for an fsync of its own
	tuneRaft(config)

	dir := nodeDir(cfg.dir, cfg.id)
	snapshots, err := raft.NewFileSnapshotStore(dir, 2, logs)
	if err != nil {
		return err
	}
	// Without a timeout, opening a file that another process holds blocks for ever.
	path := filepath.Join(dir, "naive.db")
	n.store, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bbolt.Options{Timeout: time.Second}})
	if err != nil {
		return fmt.Errorf("open %s: %w", path, err)
	}
	// No pipeline: raft's can block for good after a failed answer, and Shutdown with it.
	transport, err := raft.NewTCPTransportWithConfig(cfg.raftAddrs[cfg.id], nil, &raft.NetworkTransportConfig{
		MaxPool: 3, Timeout: naiveTimeout, MaxRPCsInFlight: 1, Logger: hclog.New(&hclog.LoggerOptions{Output: logs}),
	})
	if err != nil {
		return errors.Join(err, n.store.Close())
	}

	var members raft.Configuration
	for id, addr := range cfg.raftAddrs {
		members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(strconv.Itoa(id)), Address: raft.ServerAddress(addr)})
	}
	err = raft.BootstrapCluster(config, n.store, n.store, snapshots, transport, members)
	if err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
		return errors.Join(err, transport.Close(), n.store.Close())
	}
	r, err := raft.NewRaft(config, n.fsm, n.store, n.store, snapshots, transport)
	if err != nil {
		return errors.Join(err, transport.Close(), n.store.Close())
	}
	n.raft.Store(r)
	return nil
}

// ServeHTTP applies a batch in order, and answers how much of it surely committed.
func (n *naiveNode) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, naiveMaxBatch*messageSize))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var futures []raft.ApplyFuture
	for cmd := range slices.Chunk(body, messageSize) {
		futures = append(futures, n.Raft().Apply(cmd, naiveTimeout))
	}
	confirmed := 0
	for confirmed < len(futures) && futures[confirmed].Error() == nil {
		confirmed++
	}
	_ = json.NewEncoder(w).Encode(confirmed) // a client that misses the answer retries
}

// offer keeps an ack on the leader alone, or each replica would submit its own
// copy. But the leader's memory dies with it, and its successor cannot tell
// which acks were submitted.
func (n *naiveNode) offer(ack []byte) {
	if r := n.Raft(); r == nil || r.State() != raft.Leader {
		return
	}
	n.mu.Lock()
	n.offers = append(n.offers, ack)
	n.mu.Unlock()
	select {
	case n.offered <- struct{}{}:
	default:
	}
}

func (n *naiveNode) submitOffers(client *naiveClient) {
	defer client.http.CloseIdleConnections()
	for {
		n.mu.Lock()
		batch := n.offers[:min(len(n.offers), naiveMaxBatch)]
		n.mu.Unlock()
		if len(batch) == 0 {
			select {
			case <-n.offered:
				continue
			case <-n.ctx.Done():
				return
			}
		}
		if client.submit(n.ctx, batch) != nil {
			return
		}
		n.mu.Lock()
		n.offers = n.offers[len(batch):]
		n.mu.Unlock()
	}
}

func (n *naiveNode) report() (report, error) {
	// Offers are read first: once none waits, the state that follows has them all.
	n.mu.Lock()
	waiting := len(n.offers)
	n.mu.Unlock()
	_, leader := n.Raft().LeaderWithID()
	view := n.fsm.view()
	return report{Leader: string(leader), Applied: view.Applied, Waiting: uint64(waiting), Services: view.Services}, nil
}

func (n *naiveNode) Raft() *raft.Raft      { return n.raft.Load() }
func (n *naiveNode) Done() <-chan struct{} { return n.ctx.Done() }
func (n *naiveNode) Err() error            { return context.Cause(n.ctx) }

func (n *naiveNode) Close() error {
	n.stop(nil)
	err := n.server.Close()
	n.running.Wait()
	return errors.Join(err, n.Raft().Shutdown().Error(), n.store.Close())
}
