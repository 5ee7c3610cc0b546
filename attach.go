package raftonce

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/replica"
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

	log := orDefault(cfg.Logger)
	cluster := &foreignCluster{raft: r, machine: machine, clientAddr: cfg.ClientAddr}
	n := newNode(parts{
		raft: r, machine: machine, cluster: cluster, log: log,
		settings: settings, effects: cfg.Effects, check: cfg.Check, security: cfg.Security, listener: cfg.Listener, tls: serverTLS,
	})
	if cfg.Listener != nil {
		n.addr = cfg.Listener.Addr().String()
	}
	cluster.watch(n.server.Appending(), log)
	n.open()
	return n, nil
}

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
