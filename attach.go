package raftonce

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/compact"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/leader"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// AttachConfig configures a node that is attached to your own raft. Every field
// is optional.
type AttachConfig struct {
	// Listener, if set, is where the node serves [Client]s. The node closes it,
	// even if Attach fails.
	Listener net.Listener
	// ClientAddr returns the address of a member's Listener, or "" if unknown.
	// Without it clients are not redirected, so they must list every member.
	// It may be called concurrently.
	ClientAddr func(raft.ServerID) string

	// These are as in [Config].
	SessionTTL time.Duration
	Limits     Limits
	Security   Security
	Effects    EffectHandler
	Check      func(cmd []byte) error
	Logger     *slog.Logger
}

// Attach adds a Node to a raft of your own, whose FSM is wrapped: the result of
// fsm.Wrap or fsm.New, with nothing around it. The raft, its stores, its
// transport and its LeaderCh stay yours. Close the node before shutting raft down.
//
// With fsm.New, the node has raft take a snapshot after each 64 MiB of entries.
func Attach(r *raft.Raft, wrapped raft.FSM, cfg AttachConfig) (_ *Node, err error) {
	defer func() {
		if err != nil && cfg.Listener != nil {
			_ = cfg.Listener.Close()
		}
	}()
	settings, err := cfg.Limits.resolve("AttachConfig", cfg.SessionTTL)
	if err != nil {
		return nil, err
	}
	var serverTLS *tls.Config
	if cfg.Listener != nil {
		if serverTLS, err = cfg.Security.check(cfg.Listener); err != nil {
			return nil, fmt.Errorf("raftonce: AttachConfig.Security: %w", err)
		}
	}
	machine, err := claim(r, wrapped)
	if err != nil {
		return nil, fmt.Errorf("raftonce: cannot attach: %w", err)
	}

	n := newNode("", orDefault(cfg.Logger))
	n.raft, n.machine, n.cluster = r, machine, foreignCluster{r, cfg.ClientAddr}
	n.own(func() error {
		machine.Release()
		if machine.Err() != nil {
			return r.Shutdown().Error() // a replica that has stopped must not lead
		}
		return nil
	})
	n.server = leader.Start(leader.Config{
		Raft:      r,
		Machine:   machine,
		Settings:  settings,
		Effects:   cfg.Effects.inner(),
		Check:     cfg.Check,
		Cluster:   n.cluster,
		WallClock: harness.WallClock(cfg.Listener),
		Authorize: cfg.Security.authorizer(RoleClient, n.log),
		Log:       n.log,
	})
	n.watchAttached()
	if cfg.Listener != nil {
		n.addr = cfg.Listener.Addr().String()
		port := tcp.Serve(cfg.Listener, serverTLS, n.greet, n.log)
		n.own(func() error {
			port.Close()
			return nil
		})
	}
	go n.supervise()
	return n, nil
}

// watchAttached measures the node's health. For a service, whose entries hold many
// commands each, it also keeps the log short.
func (n *Node) watchAttached() {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	maxLag := uint64(health.MaxLag)
	if n.machine.Wraps() {
		maxLag = wrappedMaxLag
	} else {
		running.Go(func() { compact.New(n.raft, n.machine, compact.DefaultBytes, n.log).Run(ctx) })
	}
	n.health = health.New(health.Config{Raft: n.raft, Machine: n.machine, MaxLag: maxLag, Appending: &n.server.Appending})
	running.Go(func() { n.health.Run(ctx) })
	n.own(func() error {
		stop()
		running.Wait()
		return nil
	})
}

// wrappedMaxLag is twice the entries that a wrapped FSM can have in flight, one for each call.
const wrappedMaxLag = 8192

func claim(r *raft.Raft, wrapped raft.FSM) (*replica.Machine, error) {
	machine, ours := replica.Of(wrapped)
	switch {
	case r == nil:
		return nil, errors.New("the raft is nil")
	case !ours:
		return nil, fmt.Errorf("a %T is not the result of fsm.Wrap; the wrapper must be outermost, and the very FSM that raft was given", wrapped)
	case machine.Err() != nil:
		return nil, machine.Err()
	case r.Stats()["last_snapshot_index"] != "0" && !machine.SawSnapshot():
		return nil, fmt.Errorf("%w (or else raft was given another FSM)", replica.ErrStateOnDisk)
	case !machine.Claim():
		return nil, errors.New("a node is attached to this FSM already")
	}
	return machine, nil
}

// foreignCluster is the leader.Cluster of a raft whose members are not ours to know.
type foreignCluster struct {
	raft       *raft.Raft
	clientAddr func(raft.ServerID) string
}

func (c foreignCluster) Address(member raft.Server) string {
	if c.clientAddr == nil {
		return ""
	}
	return c.clientAddr(member.ID)
}

func (c foreignCluster) Leader() raft.Server {
	addr, id := c.raft.LeaderWithID()
	return raft.Server{ID: id, Address: addr}
}

func (c foreignCluster) Leads() bool                { return c.raft.State() == raft.Leader }
func (foreignCluster) News() <-chan struct{}        { return nil }
func (foreignCluster) Incarnation() (none [16]byte) { return none }
func (foreignCluster) Versions() wire.Versions      { return wire.Versions{} }

func (foreignCluster) StepAside(context.Context) error {
	return errors.New("the transport is not ours; restart this node")
}

// Enable switches keys and sessions on, for a cluster of wrapped FSMs. Call it on
// the leader once every member runs the wrapper: from then on the log holds
// entries that an FSM without it would misread. Calling it again does no harm.
func (n *Node) Enable(ctx context.Context) error { return n.server.Enable(ctx) }
