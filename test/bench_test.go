package test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

const (
	benchNodes       = 3
	benchCommandSize = 64
)

// BenchmarkCommands counts 64-byte commands on three nodes with Bolt, fsync and
// loopback TCP, all in this process; so allocations are those of the whole
// cluster. Bare raft is called on its leader, and has no client or network hop
// to pay for.
func BenchmarkCommands(b *testing.B) {
	b.Run("raftonce", func(b *testing.B) { benchLevels(b, benchStartRaftonce(b)) })
	b.Run("bare-raft", func(b *testing.B) { benchLevels(b, benchStartBareRaft(b)) })
}

type benchCluster struct {
	submit   func(ctx context.Context, cmd []byte) error
	counters [benchNodes]benchCounter
	acked    atomic.Uint64 // over all runs, since the counters are never reset
}

func benchLevels(b *testing.B, c *benchCluster) {
	for _, inFlight := range []int{1, 64, 1024} {
		b.Run(fmt.Sprintf("in-flight=%d", inFlight), func(b *testing.B) {
			b.ReportAllocs()
			benchSubmit(b, c, inFlight)
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "commands/s")

			acked := c.acked.Load()
			for id := range c.counters {
				counter := &c.counters[id]
				harness.WaitFor(b, "the replicas to catch up", func() bool { return counter.applied.Load() >= acked })
				if applied := counter.applied.Load(); applied != acked {
					b.Fatalf("node %d applied %d commands, but %d were acked", id, applied, acked)
				}
			}
		})
	}
}

// benchSubmit shares b.N commands among goroutines that each wait for one at a time.
func benchSubmit(b *testing.B, c *benchCluster, goroutines int) {
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	cmd := make([]byte, benchCommandSize)
	failed, done := make(chan error, goroutines), make(chan struct{})
	var taken atomic.Int64
	var senders sync.WaitGroup
	for range goroutines {
		senders.Go(func() {
			for ctx.Err() == nil && taken.Add(1) <= int64(b.N) {
				if err := c.submit(ctx, cmd); err != nil {
					failed <- err
					cancel()
					return
				}
				c.acked.Add(1)
			}
		})
	}
	go func() {
		senders.Wait()
		close(done)
	}()

	// One watchdog bounds all calls: a timer for each would be measured too.
	for {
		before := c.acked.Load()
		select {
		case <-done:
			if len(failed) > 0 {
				b.Fatal(<-failed)
			}
			return
		case <-time.After(patience):
			if c.acked.Load() == before {
				b.Fatalf("no command was acked for %v", patience)
			}
		}
	}
}

func benchStartRaftonce(b *testing.B) *benchCluster {
	c := new(benchCluster)
	addrs := benchFreeAddrs(b)
	peers := make(map[string]string)
	for id, addr := range addrs {
		peers[strconv.Itoa(id)] = addr
	}
	for id, addr := range addrs {
		node, err := raftonce.Start(raftonce.Config{
			ID:      strconv.Itoa(id),
			Addr:    addr,
			Dir:     b.TempDir(),
			Peers:   peers,
			Service: &c.counters[id],
			Logger:  slog.New(slog.DiscardHandler),
		})
		must(b, err)
		benchCloseLater(b, node.Close)
	}
	ctx, cancel := context.WithTimeout(b.Context(), patience)
	defer cancel()
	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: addrs})
	must(b, err)
	benchCloseLater(b, client.Close)

	c.submit = func(ctx context.Context, cmd []byte) error {
		_, err := client.Submit(ctx, cmd)
		return err
	}
	return c
}

func benchStartBareRaft(b *testing.B) *benchCluster {
	c := new(benchCluster)
	var members raft.Configuration
	var nodes []*raft.Raft
	for id := range benchNodes {
		dir := b.TempDir()
		config := raft.DefaultConfig()
		config.LocalID = raft.ServerID(strconv.Itoa(id))
		config.LogOutput = io.Discard
		store, err := raftboltdb.NewBoltStore(filepath.Join(dir, "raft.db"))
		must(b, err)
		benchCloseLater(b, store.Close)
		snapshots, err := raft.NewFileSnapshotStore(dir, 2, io.Discard)
		must(b, err)
		transport, err := raft.NewTCPTransport("127.0.0.1:0", nil, 3, 10*time.Second, io.Discard)
		must(b, err)
		benchCloseLater(b, func() error {
			defer transport.CloseStreams() // Close leaves its pool open
			return transport.Close()
		})
		node, err := raft.NewRaft(config, benchFSM{&c.counters[id]}, store, store, snapshots, transport)
		must(b, err)
		benchCloseLater(b, func() error { return node.Shutdown().Error() })

		nodes = append(nodes, node)
		members.Servers = append(members.Servers, raft.Server{ID: config.LocalID, Address: transport.LocalAddr()})
	}
	must(b, nodes[0].BootstrapCluster(members).Error())
	var leader int
	harness.WaitFor(b, "a leader", func() bool {
		leader = slices.IndexFunc(nodes, func(r *raft.Raft) bool { return r.State() == raft.Leader })
		return leader >= 0
	})

	c.submit = func(_ context.Context, cmd []byte) error { return nodes[leader].Apply(cmd, 0).Error() }
	return c
}

// A benchCounter is a service that replies with the number of commands so far.
type benchCounter struct{ applied atomic.Uint64 }

func (c *benchCounter) Apply(*raftonce.Context, []byte) ([]byte, error) { return c.count(), nil }

func (c *benchCounter) count() []byte { return binary.BigEndian.AppendUint64(nil, c.applied.Add(1)) }

func (c *benchCounter) encode() []byte { return binary.BigEndian.AppendUint64(nil, c.applied.Load()) }

func (c *benchCounter) Snapshot() (io.WriterTo, error) { return bytes.NewReader(c.encode()), nil }

func (c *benchCounter) Restore(r io.Reader) error {
	var applied uint64
	if err := binary.Read(r, binary.BigEndian, &applied); err != nil {
		return err
	}
	c.applied.Store(applied)
	return nil
}

// A benchFSM is the same counter on bare raft.
type benchFSM struct{ counter *benchCounter }

func (f benchFSM) Apply(*raft.Log) any { return f.counter.count() }

func (f benchFSM) Snapshot() (raft.FSMSnapshot, error) { return benchSnapshot(f.counter.encode()), nil }

func (f benchFSM) Restore(r io.ReadCloser) error { return f.counter.Restore(r) }

type benchSnapshot []byte

func (s benchSnapshot) Persist(sink raft.SnapshotSink) error {
	_, err := sink.Write(s) // raft closes or cancels the sink
	return err
}

func (benchSnapshot) Release() {}

// benchFreeAddrs holds all its ports until it returns, so that they differ.
func benchFreeAddrs(b *testing.B) (addrs []string) {
	for range benchNodes {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(b, err)
		defer func() { must(b, l.Close()) }()
		addrs = append(addrs, l.Addr().String())
	}
	return addrs
}

func benchCloseLater(b *testing.B, closeIt func() error) {
	b.Cleanup(func() {
		if err := closeIt(); err != nil {
			b.Error(err)
		}
	})
}
