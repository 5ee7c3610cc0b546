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
	"github.com/raftonce/raftonce/internal/leader"
	"github.com/raftonce/raftonce/internal/member"
	"github.com/raftonce/raftonce/internal/raftlog"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
)

// Start runs a member of a cluster in this process: hashicorp/raft, with its
// log in Bolt and its snapshots in files under cfg.Dir. It waits neither for
// peers nor for a leader; [Node.Ready] says how far it has come.
//
// A node whose Dir is empty asks its Peers what it is. If all of them are new,
// they found a cluster. Otherwise it joins theirs, even under the ID of a member
// that has lost its disk, and gets a vote once it has caught up.
func Start(cfg Config) (*Node, error) {
	n := newNode(cfg.ID, orDefault(cfg.Logger).With("node", cfg.ID))
	if err := n.start(&cfg); err != nil {
		if cfg.Listener != nil {
			_ = cfg.Listener.Close()
		}
		_ = n.release()
		return nil, err
	}
	go n.supervise()
	if hooks, ok := cfg.Listener.(harness.Hooks); ok {
		hooks.Started(harness.Inside{Machine: n.machine, Crash: func() error { return n.close(errCrashed) }, Snapshot: n.member.Cut})
	}
	return n, nil
}

func (n *Node) start(cfg *Config) error {
	if err := cfg.check(); err != nil {
		return err
	}
	settings, err := cfg.Limits.resolve("Config", cfg.SessionTTL)
	if err != nil {
		return err
	}
	raftConfig, err := cfg.raftConfig(raftlog.New(n.log))
	if err != nil {
		return err
	}
	disk, err := cfg.openDisk(n.log)
	if err != nil {
		return err
	}
	n.own(disk.Close)
	unlisted := cfg.Listener == nil && len(cfg.Peers) == 0 && strings.HasSuffix(cfg.Addr, ":0")
	serverTLS, err := cfg.listen()
	if err != nil {
		return err
	}
	peerTLS, err := cfg.Security.dialling()
	if err != nil {
		return fieldError("Security", err)
	}

	n.addr, n.security = cfg.Peers[cfg.ID], cfg.Security
	n.machine = fsm.New(cfg.Service, n.log).(*replica.Machine)
	n.machine.Claim() // tells it that a running raft calls it
	n.machine.SetVersion(cfg.ServiceVersion)
	var wrap func(raft.Transport) raft.Transport
	if hooks, ok := cfg.Listener.(harness.Hooks); ok {
		wrap = hooks.WrapTransport
	}
	n.member, err = member.Start(member.Config{
		ID:             cfg.ID,
		Peers:          cfg.Peers,
		ServiceVersion: cfg.ServiceVersion,
		SnapshotBytes:  cfg.SnapshotBytes,
		StallTimeout:   cfg.StallTimeout,
		Unlisted:       unlisted,
		RaftConfig:     raftConfig,
		Disk:           disk,
		Machine:        n.machine,
		Dialer:         tcp.Dialer{Connect: cfg.Dial, TLS: peerTLS},
		Authorize:      cfg.Security.authorizer(RolePeer, n.log),
		Wrap:           wrap,
		Log:            n.log,
	})
	if err != nil {
		return fieldError("Dir", err)
	}
	n.raft, n.cluster, n.health = n.member.Raft, n.member, n.member.Health
	n.server = leader.Start(leader.Config{
		ID:        cfg.ID,
		Raft:      n.raft,
		Machine:   n.machine,
		Settings:  settings,
		Cluster:   n.member,
		WallClock: harness.WallClock(cfg.Listener),
		Effects:   cfg.Effects.inner(),
		Check:     cfg.Check,
		Authorize: cfg.Security.authorizer(RoleClient, n.log),
		Log:       n.log,
	})
	n.admin = admin.NewServer(n.member, n.server, n.Ready, n.log)
	port := tcp.Serve(cfg.Listener, serverTLS, n.greet, n.log)
	n.own(func() error { return n.member.Close(port.Close) })
	return nil
}

func (cfg *Config) openDisk(log *slog.Logger) (*storage.Disk, error) {
	given := storage.Stores{Log: cfg.LogStore, Stable: cfg.StableStore, Snapshots: cfg.SnapshotStore}
	disk, err := storage.Open(cfg.Dir, given, raftlog.New(log))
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
