package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/disk"
	"github.com/raftonce/raftonce/clustertest/internal/network"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/transport"
)

// This file plays a program that runs its own raft, and does all that docs/embedding.md asks of it.

// raftPort names the socket on which an attached node's raft listens.
func raftPort(id string) string { return id + " raft" }

func (s *Simulation) raftAddress(id string) raft.ServerAddress {
	return raft.ServerAddress(s.address(raftPort(id)))
}

// streams is raft's way onto the network.
type streams struct {
	*network.Listener
	host *network.Host
}

func (s streams) Dial(addr raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return s.host.Dial(ctx, string(addr))
}

func (l *life) attach(cfg raftonce.Config) error {
	log := cfg.Logger.With("node", l.ID)
	listener, err := l.host.Listen(l.sim.socket(raftPort(l.ID)))
	if err != nil {
		return err
	}
	l.ports = append(l.ports, listener)
	config := raft.DefaultConfig()
	config.LocalID, config.Logger, config.ShutdownOnRemove, config.NoLegacyTelemetry = raft.ServerID(l.ID), raftapi.Logger(log), false, true
	cfg.TuneRaft(config)
	config.LeaderLeaseTimeout = config.HeartbeatTimeout

	wrapped := fsm.New(cfg.Service, log)
	if l.sim.Kind.RunsPlainFSM() {
		wrapped = fsm.Wrap(wrap.Plain(cfg.Service, l.sim.Kind == WrappedBatching), fsm.WithLogger(log))
	}
	trans := l.WrapTransport(raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: streams{listener, l.host}, Logger: config.Logger, MaxPool: 3, MaxRPCsInFlight: 1, Timeout: 10 * time.Second,
	}))
	attachConfig := raftonce.AttachConfig{
		Listener: cfg.Listener, ClientAddr: func(id raft.ServerID) string { return l.sim.address(string(id)) },
		SessionTTL: cfg.SessionTTL, Limits: cfg.Limits, Effects: cfg.Effects, Check: cfg.Check, Logger: log,
		EffectWorkers: cfg.EffectWorkers, EffectTimeout: cfg.EffectTimeout, Links: cfg.Links,
	}
	if stores := l.mount.Stores(false); l.sim.hardware.NewRaft {
		attachConfig.ServiceVersion = cfg.ServiceVersion
		l.node, err = raftonce.NewRaft(config, wrapped, stores.WrapLog(stores.Log), stores.Stable, stores.Snapshots, trans, attachConfig)
	} else {
		l.node, err = attachByHand(config, wrapped, cfg.Dir, stores, trans, attachConfig)
	}
	if err != nil {
		return errors.Join(err, trans.(raft.WithClose).Close())
	}
	r := l.node.Raft()
	machine, _ := replica.Of(wrapped)
	l.Started(harness.Inside{
		Machine: machine,
		Crash: func() error {
			l.rewinding <- struct{}{} // raft panics if it is shut down meanwhile
			defer func() { <-l.rewinding }()
			return errors.Join(l.node.Close(), r.Shutdown().Error())
		},
		Snapshot: func(trailing uint64) error {
			usual := r.ReloadableConfig()
			short := usual
			short.TrailingLogs = trailing
			return errors.Join(r.ReloadConfig(short), raftapi.Await(l.host.Life(), r.Snapshot()), r.ReloadConfig(usual))
		},
	})
	return nil
}

func attachByHand(config *raft.Config, wrapped raft.FSM, dir string, given storage.Stores, trans raft.Transport, cfg raftonce.AttachConfig) (*raftonce.Node, error) {
	// These drop stale entries under a snapshot, which the docs leave to the program.
	stores, err := storage.Open(dir, given, config.Logger)
	if err != nil {
		return nil, err
	}
	guard := transport.NewGuard(trans)
	r, err := raft.NewRaft(config, wrapped, stores.Log, stores.Stable, stores.Snapshots, guard)
	if err != nil {
		return nil, errors.Join(err, guard.Close())
	}
	guard.Watch(r)
	node, err := raftonce.Attach(r, wrapped, cfg)
	if err != nil {
		return nil, errors.Join(err, r.Shutdown().Error())
	}
	return node, nil
}

// Found starts a cluster of attached nodes, and waits until it takes sessions.
func (s *Simulation) Found() error {
	var founders raft.Configuration
	for _, id := range s.IDs() {
		founders.Servers = append(founders.Servers, raft.Server{ID: raft.ServerID(id), Address: s.raftAddress(id)})
	}
	for _, founder := range founders.Servers {
		config, stores := raft.DefaultConfig(), s.Disk(string(founder.ID)).Mount(disk.Options{Delay: func(disk.Store) {}})
		config.LocalID = founder.ID
		if err := raft.BootstrapCluster(config, stores, stores, stores, nil, founders); err != nil {
			return err
		}
	}
	if err := s.StartAll(); err != nil {
		return err
	}
	err := s.askLeader(func(l *life) error { return l.node.Enable(l.host.Life()) })
	if err != nil || !s.hardware.NewRaft { // the others stay at format 1
		return err
	}
	return s.Switch()
}

// Admit gives an attached node that was added its vote, once it has caught up.
func (s *Simulation) Admit(id string) error {
	err := s.askLeader(func(l *life) error {
		return l.await(func(r *raft.Raft) raft.Future {
			return r.AddNonvoter(raft.ServerID(id), s.raftAddress(id), 0, l.patience)
		})
	})
	if err == nil {
		err = s.AwaitReady(id)
	}
	if err == nil {
		err = s.askLeader(func(l *life) error {
			return l.await(func(r *raft.Raft) raft.Future { return r.AddVoter(raft.ServerID(id), s.raftAddress(id), 0, l.patience) })
		})
	}
	if err != nil {
		return fmt.Errorf("admit %s: %w", id, err)
	}
	return nil
}

// Retire hands the addresses of an attached node that was discarded to an ID that was never used.
func (s *Simulation) Retire(id string) {
	s.mu.Lock()
	s.retired = append(s.retired, id)
	next := fmt.Sprint("n", len(s.addrs)+len(s.retired))
	s.sockets[next], s.sockets[raftPort(next)] = s.sockets[id], s.sockets[raftPort(id)]
	s.mu.Unlock()
	s.announce(next)
}

// askLeader calls do until it has succeeded on a leader.
func (s *Simulation) askLeader(do func(*life) error) error {
	return s.Poll(func() error {
		if l := s.life(s.Leading()); l != nil {
			return do(l)
		}
		return errNoLeader
	})
}
