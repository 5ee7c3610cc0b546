package raftonce

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/leader"
	"github.com/raftonce/raftonce/internal/peer"
	"github.com/raftonce/raftonce/internal/raftlog"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/transport"
)

// Start runs a member of a cluster in this process: hashicorp/raft, with its
// log in Bolt and its snapshots in files under cfg.Dir. It waits neither for
// peers nor for a leader.
func Start(cfg Config) (_ *Node, err error) {
	n := newNode(cfg.ID, orDefault(cfg.Logger).With("node", cfg.ID))
	defer func() {
		if err != nil {
			if cfg.Listener != nil {
				_ = cfg.Listener.Close()
			}
			_ = n.release()
		}
	}()

	if err := cfg.check(); err != nil {
		return nil, err
	}
	settings, err := cfg.Limits.resolve("Config", cfg.SessionTTL)
	if err != nil {
		return nil, err
	}
	raftLog := raftlog.New(n.log)
	raftConfig, err := cfg.raftConfig(raftLog)
	if err != nil {
		return nil, err
	}

	stores, err := storage.Open(cfg.Dir, raftLog)
	if err != nil {
		return nil, fieldError("Dir", err)
	}
	n.own(stores.Close)
	if cfg.Listener == nil {
		if cfg.Listener, err = net.Listen("tcp", cfg.Addr); err != nil {
			return nil, fieldError("Addr", err)
		}
	}
	if len(cfg.Peers) == 0 {
		cfg.Peers = map[string]string{cfg.ID: cfg.Listener.Addr().String()}
	}
	n.addr = cfg.Peers[cfg.ID]

	hello := wire.Hello{Purpose: wire.ForRaft, ID: cfg.ID}.Encode()
	streams := peer.NewStreams(n.addr, func(ctx context.Context, addr string) (*transport.Conn, error) {
		link, _, err := transport.Dialer{Connect: cfg.Dial}.Dial(ctx, addr, hello)
		return link, err
	})
	network := peer.NewTransport(streams, raftLog)
	hooks, hooked := cfg.Listener.(harness.Hooks)
	var below raft.Transport = network
	if hooked {
		below = hooks.WrapTransport(network)
	}
	guard := transport.NewGuard(below)
	n.own(guard.Close)

	n.machine = fsm.New(cfg.Service, n.log).(*replica.Machine)
	if n.raft, err = startRaft(raftConfig, n.machine, stores, guard, cfg.Peers); err != nil {
		return nil, errors.Join(fmt.Errorf("raftonce: data directory %q: %w", cfg.Dir, err), n.machine.Err())
	}
	guard.Watch(n.raft)
	network.Watch(n.raft)

	n.server = leader.Start(leader.Config{
		Raft:     n.raft,
		Machine:  n.machine,
		Settings: settings,
		Effects:  cfg.Effects.inner(),
		Check:    cfg.Check,
		Address:  func(member raft.Server) string { return string(member.Address) },
		Log:      n.log,
	})
	port := transport.Serve(cfg.Listener, func(link *transport.Conn, greeting []byte) ([]byte, func(), error) {
		theirs, err := wire.DecodeHello(greeting)
		answer := wire.Hello{Purpose: theirs.Purpose, ID: cfg.ID}.Encode()
		switch {
		case err == nil && theirs.Purpose == wire.ForClient:
			return answer, func() { n.server.Serve(link) }, nil
		case err == nil && theirs.Purpose == wire.ForRaft:
			return answer, func() { streams.Serve(link) }, nil
		}
		return nil, nil, &transport.RefusedError{Reason: "a hello that this node does not understand"}
	}, n.log)
	n.own(func() error {
		stopped := n.raft.Shutdown()
		_ = network.Close() // first, or raft would wait for peers that do not answer
		port.Close()
		return stopped.Error()
	})

	go n.supervise()
	if hooked {
		hooks.Started(n.machine, n.Close)
	}
	return n, nil
}

func startRaft(c *raft.Config, machine raft.FSM, stores *storage.Stores, trans raft.Transport, peers map[string]string) (*raft.Raft, error) {
	var members raft.Configuration
	for _, id := range slices.Sorted(maps.Keys(peers)) {
		members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(peers[id])})
	}
	err := raft.BootstrapCluster(c, stores.Log, stores.Stable, stores.Snapshots, trans, members)
	if err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
		return nil, err
	}
	return raft.NewRaft(c, machine, stores.Log, stores.Stable, stores.Snapshots, trans)
}
