package raftonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// Config configures a [Node]. ID, Addr, Dir and Service are required.
type Config struct {
	// ID names the node within its cluster, for good.
	ID string
	// Addr is the host:port to listen on, for raft and clients alike.
	Addr string
	// Dir holds the node's log and snapshots. It is created if need be.
	Dir string
	// Peers maps the ID of each member, this node included, to the host:port at
	// which others reach it. Empty means a cluster of one, on loopback only.
	// Once the node is a member it knows the others, and only its own entry must be
	// right; but list them all, for the day it starts with an empty Dir.
	Peers map[string]string
	// Service is the state machine, in its initial state. One that is a [Durable] is as its
	// last Commit left it, and stays yours to close, after the node.
	Service Service

	// SessionTTL is how long a session outlives its client. It runs only while
	// there is a leader. The default is 30 seconds.
	SessionTTL time.Duration
	// Limits bounds what the cluster holds.
	Limits Limits

	// Effects carries out what the service emits with Context.EffectOn and Context.Effect. Without
	// it, effects wait for a leader that has one.
	Effects EffectHandler
	// EffectWorkers bounds the lanes that are in Effects at once. The default is 1,024.
	EffectWorkers int
	// EffectTimeout ends the context of each attempt. The default is a minute, and none for
	// an effect that has no lane.
	EffectTimeout time.Duration
	// Links sends lanes to other clusters, in place of Effects: the body of each effect applies there as a
	// command, once and in order. Each needs a Name that no other sender uses at its receiver. Give every node the
	// same, before the service emits on those lanes.
	Links map[string]ClientConfig

	// Check, if set, sees each command on the leader, before the log does. An
	// error refuses the command with [ErrRejected], unless a copy that its client
	// sent earlier has applied. It is called concurrently, so it must not look at
	// the service, and it must neither keep nor change cmd. It need not be
	// deterministic, and may see one command several times.
	Check func(cmd []byte) error

	// ServiceVersion is the version of Service, for rolling upgrades: see
	// Context.Version. Once all members have a version, none may go below it.
	ServiceVersion uint64

	// Security says who may connect. It is needed to listen beyond loopback.
	Security Security

	// SnapshotBytes is how far the log may grow before a snapshot is taken, if
	// the last snapshot was no larger. Half as much is kept behind it, for
	// followers that lag. The default is 64 MiB.
	SnapshotBytes int

	// StallTimeout is how soon a leader whose disk, service or replication has stopped
	// moving is replaced, if another member is doing better. The default, and the
	// least, is 5 of raft's heartbeat timeouts.
	StallTimeout time.Duration

	// TuneRaft may change raft's settings, which it sees with our defaults.
	// Start refuses those that would break a promise.
	TuneRaft func(*raft.Config)
	// Logger gets our logs and raft's. The default is slog.Default.
	Logger *slog.Logger

	// These replace the stores in Dir. They must sync before they return. They
	// stay yours to close, after the node. With a LogStore, a leader syncs before
	// it replicates and not meanwhile, so a command waits for one more sync.
	LogStore      raft.LogStore
	StableStore   raft.StableStore
	SnapshotStore raft.SnapshotStore

	// Listener is used in place of listening on Addr. The node closes it, even
	// if Start fails.
	Listener net.Listener
	// Dial opens connections to other members, and must return when ctx ends. The
	// default is TCP.
	Dial func(ctx context.Context, addr string) (net.Conn, error)
}

func fieldError(field string, err error) error {
	return fmt.Errorf("raftonce: Config.%s: %w", field, err)
}

// check refuses what is wrong, and puts addresses in their usual form.
func (cfg *Config) check() (err error) {
	if err := checkID(cfg.ID); err != nil {
		return fieldError("ID", err)
	}
	if cfg.Dir == "" {
		return fieldError("Dir", errors.New("it is empty; name the directory for this node's data"))
	}
	if v := reflect.ValueOf(cfg.Service); !v.IsValid() || (v.Kind() == reflect.Pointer && v.IsNil()) {
		return fieldError("Service", errors.New("it is nil; give the state machine to run"))
	}
	if cfg.SnapshotBytes = cmp.Or(cfg.SnapshotBytes, storage.DefaultSnapshotBytes); cfg.SnapshotBytes < 0 {
		return fieldError("SnapshotBytes", errors.New("it is negative"))
	}
	if cfg.Listener != nil {
		cfg.Addr = cfg.Listener.Addr().String()
	} else if cfg.Addr, err = tcp.ListenAddress(cfg.Addr); err != nil {
		return fieldError("Addr", err)
	}
	if err := cfg.checkPeers(); err != nil {
		return fieldError("Peers", err)
	}
	return nil
}

func checkID(id string) error {
	switch {
	case id == "":
		return errors.New("a node's ID cannot be empty")
	case len(id) > wire.MaxLabel:
		return fmt.Errorf("an ID has %d bytes, and the limit is %d", len(id), wire.MaxLabel)
	case id != strings.TrimSpace(id) || !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl):
		return fmt.Errorf("ID %q has a space at an end, or something that is not text", id)
	}
	return nil
}

func (cfg *Config) checkPeers() error {
	if len(cfg.Peers) == 0 {
		if !tcp.IsLoopback(cfg.Addr) {
			return fmt.Errorf("it is empty, which means a cluster of one on loopback, but Addr is %q; list node %q with the address at which others reach it", cfg.Addr, cfg.ID)
		}
		return nil
	}
	ids := slices.Sorted(maps.Keys(cfg.Peers))
	if len(ids) > wire.MaxMembers {
		return fmt.Errorf("it has %d members, and the limit is %d", len(ids), wire.MaxMembers)
	}
	peers, owners := map[string]string{}, map[string]string{}
	for _, id := range ids {
		if err := checkID(id); err != nil {
			return err
		}
		addr, err := tcp.DialAddress(cfg.Peers[id])
		if err != nil {
			return fmt.Errorf("node %q: %w", id, err)
		}
		if other, taken := owners[addr]; taken {
			return fmt.Errorf("nodes %q and %q both have the address %q", other, id, addr)
		}
		peers[id], owners[addr] = addr, id
	}
	if peers[cfg.ID] == "" {
		return fmt.Errorf("it has %q but not this node, %q; add it with the address at which others reach it", ids, cfg.ID)
	}
	cfg.Peers = peers
	return nil
}

func orDefault(log *slog.Logger) *slog.Logger {
	if log == nil {
		return slog.Default()
	}
	return log
}
