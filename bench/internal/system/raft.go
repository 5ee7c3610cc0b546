package system

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/raftonce/raftonce/bench/internal/await"
	"github.com/raftonce/raftonce/bench/internal/counter"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/loopback"
)

// raftSetup is bare hashicorp/raft on Bolt. It is called on its leader, so it
// pays for no client hop, and it drops no duplicates.
type raftSetup struct{ tuned bool }

func (s raftSetup) start(ctx context.Context, dir string, inFlight int) (running, error) {
	services := new(counters)
	var members []*raft.Raft
	var founders raft.Configuration
	for i := range services {
		id := strconv.Itoa(i)
		member, addr, err := s.startMember(id, filepath.Join(dir, id), &services[i])
		if err != nil {
			return running{}, err
		}
		members = append(members, member)
		founders.Servers = append(founders.Servers, raft.Server{ID: raft.ServerID(id), Address: addr})
	}
	if err := members[0].BootstrapCluster(founders).Error(); err != nil {
		return running{}, err
	}
	leader, err := elect(ctx, members)
	call := func(_ context.Context, cmd []byte) error { return members[leader].Apply(cmd, 0).Error() }
	return running{slices.Repeat([]load.Caller{call}, inFlight), services.applied}, err
}

func (s raftSetup) startMember(id, dir string, service *counter.Counter) (*raft.Raft, raft.ServerAddress, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, "", err
	}
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(id)
	config.Logger = hclog.NewNullLogger()
	options := raftboltdb.Options{Path: filepath.Join(dir, "raft.db")}
	if s.tuned {
		config.BatchApplyCh = true
		config.MaxAppendEntries = 1024
		config.NoLegacyTelemetry = true
		options.BoltOptions = &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType}
	}
	store, err := raftboltdb.New(options)
	if err != nil {
		return nil, "", err
	}
	var log raft.LogStore = store
	if s.tuned {
		if log, err = raft.NewLogCache(4*config.MaxAppendEntries, store); err != nil {
			return nil, "", err
		}
	}
	snapshots, err := raft.NewFileSnapshotStore(dir, 2, io.Discard)
	if err != nil {
		return nil, "", err
	}
	transport, err := raft.NewTCPTransport(loopback.Any, nil, 3, 10*time.Second, io.Discard)
	if err != nil {
		return nil, "", err
	}
	member, err := raft.NewRaft(config, raftCounter{service}, log, store, snapshots, transport)
	return member, transport.LocalAddr(), err
}

// elect returns the position of a new cluster's first leader. It spares the
// wait for the first timeout, and leaves the settings as they were: a follower
// whose timeout is lowered stands at once if it has never heard from a leader.
func elect(ctx context.Context, members []*raft.Raft) (leader int, err error) {
	first := members[0]
	settings := first.ReloadableConfig()
	raised := settings
	raised.HeartbeatTimeout++
	raised.ElectionTimeout++
	if err := errors.Join(first.ReloadConfig(raised), first.ReloadConfig(settings)); err != nil {
		return 0, err
	}
	err = await.Until(ctx, "a leader", func() error {
		if leader = slices.IndexFunc(members, func(r *raft.Raft) bool { return r.State() == raft.Leader }); leader < 0 {
			return errors.New("there is none")
		}
		return nil
	})
	return leader, err
}

type raftCounter struct{ counter *counter.Counter }

func (c raftCounter) Apply(entry *raft.Log) any { return c.counter.Count(entry.Data) }

func (c raftCounter) Snapshot() (raft.FSMSnapshot, error) {
	view, err := c.counter.Snapshot()
	return raftSnapshot{view}, err
}

func (c raftCounter) Restore(r io.ReadCloser) error { return c.counter.Restore(r) }

type raftSnapshot struct{ view io.WriterTo }

func (s raftSnapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := s.view.WriteTo(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (raftSnapshot) Release() {}
