package raftonce

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/replica"
)

// AttachConfig configures a node on a raft of your own, from [NewRaft] or [Attach]. Every field
// is optional.
type AttachConfig struct {
	// Listener, if set, is where the node serves [Client]s. The node closes it,
	// even if NewRaft or Attach fails.
	Listener net.Listener
	// ClientAddr returns the address of a member's Listener, or "" if unknown.
	// Without it clients are not redirected, so they must list every member.
	// It may be called concurrently.
	ClientAddr func(raft.ServerID) string

	// ServiceVersion is as in [Config], but only [Node.Upgrade] makes the switch. It needs [NewRaft].
	ServiceVersion uint64

	// These are as in [Config].
	SessionTTL    time.Duration
	Limits        Limits
	Security      Security
	Effects       EffectHandler
	EffectWorkers int
	EffectTimeout time.Duration
	Links         map[string]ClientConfig
	Check         func(cmd []byte) error
	Logger        *slog.Logger
}

// Attach adds a Node to a raft of your own, whose FSM is wrapped: the result of
// fsm.Wrap or fsm.New, with nothing around it. The raft, its stores, its
// transport and its LeaderCh stay yours. Close the node before shutting raft down.
//
// [NewRaft] is shorter, closes more of raft's hazards, and takes a [Durable].
//
// With fsm.New, the node has raft take a snapshot after each 64 MiB of entries.
func Attach(r *raft.Raft, wrapped raft.FSM, cfg AttachConfig) (_ *Node, err error) {
	defer cfg.closeListenerIf(&err)
	p, err := cfg.parts(false)
	if err != nil {
		return nil, err
	}
	if cfg.ServiceVersion != 0 {
		return nil, errors.New("raftonce: AttachConfig.ServiceVersion needs NewRaft, since raft replays its log before Attach is called")
	}
	if p.machine, err = claim(r, wrapped); err != nil {
		return nil, fmt.Errorf("raftonce: cannot attach: %w", err)
	}
	cluster := &foreignCluster{raft: r, machine: p.machine, clientAddr: cfg.ClientAddr}
	p.raft, p.cluster = r, cluster
	return attach(p, cluster), nil
}

func (cfg *AttachConfig) closeListenerIf(err *error) {
	if *err != nil && cfg.Listener != nil {
		_ = cfg.Listener.Close()
	}
}

// parts returns those that cfg provides.
func (cfg *AttachConfig) parts(durable bool) (p parts, err error) {
	p = parts{log: orDefault(cfg.Logger), check: cfg.Check, security: cfg.Security, listener: cfg.Listener}
	if p.settings, err = cfg.Limits.resolve("AttachConfig", cfg.SessionTTL, durable); err != nil {
		return p, err
	}
	effects := outboxConfig{cfg.Effects, cfg.EffectWorkers, cfg.EffectTimeout, cfg.Links, cfg.Limits}
	if p.outbox, p.lanes, err = effects.resolve("AttachConfig", p.log); err != nil || cfg.Listener == nil {
		return p, err
	}
	if p.tls, err = cfg.Security.check(cfg.Listener); err != nil {
		return p, fmt.Errorf("raftonce: AttachConfig.Security: %w", err)
	}
	return p, nil
}

func attach(p parts, cluster *foreignCluster) *Node {
	n := newNode(p)
	if p.listener != nil {
		n.addr = p.listener.Addr().String()
	}
	cluster.watch(n.server.Appending(), p.log)
	n.open()
	return n
}

func claim(r *raft.Raft, wrapped raft.FSM) (*replica.Machine, error) {
	machine, ours := replica.Of(wrapped)
	switch {
	case r == nil:
		return nil, errors.New("the raft is nil")
	case !ours:
		return nil, fmt.Errorf("a %T is not the result of fsm.Wrap; the wrapper must be outermost, and the very FSM that raft was given", wrapped)
	case machine.IsDurable():
		return nil, errors.New("the FSM is a Durable, whose rows must be read before raft starts; use NewRaft")
	case machine.Err() == nil && r.Stats()["last_snapshot_index"] != "0" && !machine.SawSnapshot():
		return nil, fmt.Errorf("%w (or else raft was given another FSM)", replica.ErrStateOnDisk)
	}
	return machine, claimMachine(machine)
}

func claimMachine(machine *replica.Machine) error {
	if !machine.Claim() {
		return errors.New("a node is attached to this FSM already")
	}
	err := machine.Err()
	if err != nil {
		machine.Release()
	}
	return err
}
