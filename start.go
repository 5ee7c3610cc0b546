package raftonce

import (
	"crypto/tls"
	"log/slog"
	"net"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/member"
	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
)

// Start runs a member of a cluster in this process: hashicorp/raft, with its
// log and its snapshots in files under cfg.Dir. It waits neither for
// peers nor for a leader; [Node.Ready] says how far it has come.
//
// A node whose Dir is empty asks its Peers what it is. If all of them are new,
// they found a cluster. Otherwise it joins theirs, even under the ID of a member
// that has lost its disk, and gets a vote once it has caught up.
func Start(cfg Config) (_ *Node, err error) {
	defer func() {
		if err != nil && cfg.Listener != nil {
			_ = cfg.Listener.Close()
		}
	}()
	if err := cfg.check(); err != nil {
		return nil, err
	}
	_, durable := cfg.Service.(Durable)
	settings, err := cfg.Limits.resolve("Config", cfg.SessionTTL, durable)
	if err != nil {
		return nil, err
	}
	log := orDefault(cfg.Logger).With("node", cfg.ID)
	effects, lanes, err := outboxConfig{cfg.Effects, cfg.EffectWorkers, cfg.EffectTimeout, cfg.Links, cfg.Limits}.resolve("Config", log)
	if err != nil {
		return nil, err
	}
	m, serverTLS, err := cfg.startMember(log)
	if err != nil {
		return nil, err
	}
	cluster := &ownCluster{Roster: m.Roster, member: m, security: cfg.Security}
	n := newNode(parts{
		id: cfg.ID, raft: m.Raft, machine: m.Machine, cluster: cluster, log: log,
		settings: settings, lanes: lanes, outbox: effects, check: cfg.Check, security: cfg.Security, listener: cfg.Listener, tls: serverTLS,
	})
	n.addr = m.Self.Addr()
	cluster.admin = admin.NewServer(m, n.server, n.Ready, log)
	m.Reads.Lead = n.server.ReadIndex
	n.open()
	if hooks, ok := cfg.Listener.(harness.Hooks); ok {
		hooks.Started(harness.Inside{Machine: n.machine, Crash: func() error { return n.close(errCrashed) }, Snapshot: m.Cut, Mend: m.Mend})
	}
	return n, nil
}

// startMember opens the disk and the listener, and starts raft. It also returns the TLS config to accept with.
func (cfg *Config) startMember(log *slog.Logger) (_ *member.Member, serverTLS *tls.Config, err error) {
	raftConfig, err := cfg.raftConfig(raftapi.Logger(log))
	if err != nil {
		return nil, nil, err
	}
	disk, err := cfg.openDisk(log)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			_ = disk.Close()
		}
	}()
	unlisted := cfg.Listener == nil && len(cfg.Peers) == 0 && strings.HasSuffix(cfg.Addr, ":0")
	if serverTLS, err = cfg.listen(); err != nil {
		return nil, nil, err
	}
	peerTLS, err := cfg.Security.dialling()
	if err != nil {
		return nil, nil, fieldError("Security", err)
	}

	machine := fsm.New(cfg.Service, log).(*replica.Machine)
	machine.Claim() // tells it that a running raft calls it
	machine.SetVersion(cfg.ServiceVersion)
	var wrap func(raft.Transport) raft.Transport
	if hooks, ok := cfg.Listener.(harness.Hooks); ok {
		wrap = hooks.WrapTransport
	}
	m, err := member.Start(member.Config{
		ID:             cfg.ID,
		Peers:          cfg.Peers,
		ServiceVersion: cfg.ServiceVersion,
		SnapshotBytes:  cfg.SnapshotBytes,
		StallTimeout:   cfg.StallTimeout,
		Unlisted:       unlisted,
		RaftConfig:     raftConfig,
		Disk:           disk,
		Machine:        machine,
		Dialer:         tcp.Dialer{Connect: cfg.Dial, TLS: peerTLS},
		Authorize:      cfg.Security.authorizer(RolePeer, log),
		Wrap:           wrap,
		Log:            log,
	})
	if err != nil {
		return nil, nil, fieldError("Dir", err)
	}
	return m, serverTLS, nil
}

func (cfg *Config) stores() storage.Stores {
	return harness.Stores(cfg.Listener, storage.Stores{Log: cfg.LogStore, Stable: cfg.StableStore, Snapshots: cfg.SnapshotStore})
}

func (cfg *Config) openDisk(log *slog.Logger) (*storage.Disk, error) {
	disk, err := storage.Open(cfg.Dir, cfg.stores(), raftapi.Logger(log))
	if err != nil {
		return nil, fieldError("Dir", err)
	}
	return disk, nil
}

// listen sets cfg.Listener, and returns the TLS config to accept with.
func (cfg *Config) listen() (_ *tls.Config, err error) {
	if cfg.Listener == nil {
		if cfg.Listener, err = net.Listen("tcp", cfg.Addr); err != nil {
			return nil, fieldError("Addr", err)
		}
	}
	if len(cfg.Peers) == 0 {
		cfg.Peers = map[string]string{cfg.ID: cfg.Listener.Addr().String()}
	}
	serverTLS, err := cfg.Security.check(cfg.Listener)
	if err != nil {
		return nil, fieldError("Security", err)
	}
	return serverTLS, nil
}
