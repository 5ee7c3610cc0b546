package system

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"

	"github.com/lni/dragonboat/v4"
	"github.com/lni/dragonboat/v4/client"
	"github.com/lni/dragonboat/v4/config"
	"github.com/lni/dragonboat/v4/logger"
	"github.com/lni/dragonboat/v4/statemachine"

	"github.com/raftonce/raftonce/bench/internal/await"
	"github.com/raftonce/raftonce/bench/internal/counter"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/loopback"
)

const shard = 1

// startDragonboat proposes on the leader, with no client hop. A session allows
// one command in flight, so each caller has its own.
func startDragonboat(ctx context.Context, dir string, inFlight int) (running, error) {
	logger.SetLoggerFactory(func(string) logger.ILogger { return dragonboatLog{} })
	addrs, err := loopback.Addrs(Replicas)
	if err != nil {
		return running{}, err
	}
	members := make(map[uint64]dragonboat.Target)
	for i, addr := range addrs {
		members[uint64(i+1)] = addr
	}
	services := new(counters)
	hosts := make([]*dragonboat.NodeHost, Replicas)
	err = load.Each(ctx, Replicas, Replicas, func(_ context.Context, i int) (err error) {
		hosts[i], err = startDragonboatHost(uint64(i+1), members, filepath.Join(dir, strconv.Itoa(i)), &services[i])
		return err
	})
	if err != nil {
		return running{}, err
	}
	var leader *dragonboat.NodeHost
	err = await.Until(ctx, "a leader", func() error {
		id, _, known, err := hosts[0].GetLeaderID(shard)
		if !known {
			return errors.Join(errors.New("there is none"), err)
		}
		leader = hosts[id-1]
		return nil
	})
	if err != nil {
		return running{}, err
	}
	user, err := leader.GetNodeUser(shard)
	if err != nil {
		return running{}, err
	}
	callers := make([]load.Caller, inFlight)
	err = load.Each(ctx, inFlight, Backlog, func(ctx context.Context, i int) error {
		session, err := leader.SyncGetSession(ctx, shard)
		callers[i] = dragonboatCaller(user, session)
		return err
	})
	return running{callers, services.applied}, err
}

func startDragonboatHost(id uint64, members map[uint64]dragonboat.Target, dir string, service *counter.Counter) (*dragonboat.NodeHost, error) {
	// One raft group uses one worker of each kind and one log shard. The rest
	// would only tick, and take memory.
	expert := config.ExpertConfig{
		LogDB:  config.GetSmallMemLogDBConfig(),
		Engine: config.EngineConfig{ExecShards: 1, CommitShards: 1, ApplyShards: 1, SnapshotShards: 1, CloseShards: 1},
	}
	expert.LogDB.Shards = 1
	host, err := dragonboat.NewNodeHost(config.NodeHostConfig{NodeHostDir: dir, RaftAddress: members[id], RTTMillisecond: 5, Expert: expert})
	if err != nil {
		return nil, err
	}
	replica := config.Config{ShardID: shard, ReplicaID: id, HeartbeatRTT: 10, ElectionRTT: 200}
	if id == 1 {
		replica.ElectionRTT = 21 // stands early; once it leads, this has no effect
	}
	create := func(_, _ uint64) statemachine.IStateMachine { return dragonboatCounter{service} }
	return host, host.StartReplica(members, false, create, replica)
}

// dragonboatCaller takes the cheapest path: no shard lookup, and no context.
func dragonboatCaller(user dragonboat.INodeUser, session *client.Session) load.Caller {
	return func(_ context.Context, cmd []byte) error {
		request, err := user.Propose(session, cmd, await.Patience)
		if err != nil {
			return err
		}
		if result := <-request.ResultC(); !result.Completed() {
			return fmt.Errorf("a proposal did not complete: %+v", result)
		}
		request.Release()
		session.ProposalCompleted()
		return nil
	}
}

type dragonboatCounter struct{ counter *counter.Counter }

func (c dragonboatCounter) Update(entry statemachine.Entry) (statemachine.Result, error) {
	return statemachine.Result{Value: c.counter.Count(entry.Cmd)}, nil
}

func (c dragonboatCounter) Lookup(any) (any, error) { return c.counter.Applied(), nil }

func (c dragonboatCounter) SaveSnapshot(w io.Writer, _ statemachine.ISnapshotFileCollection, _ <-chan struct{}) error {
	view, err := c.counter.Snapshot()
	if err == nil {
		_, err = view.WriteTo(w)
	}
	return err
}

func (c dragonboatCounter) RecoverFromSnapshot(r io.Reader, _ []statemachine.SnapshotFile, _ <-chan struct{}) error {
	return c.counter.Restore(r)
}

func (dragonboatCounter) Close() error { return nil }

// dragonboatLog is as silent as the other systems' loggers.
type dragonboatLog struct{}

func (dragonboatLog) SetLevel(logger.LogLevel)          {}
func (dragonboatLog) Debugf(string, ...any)             {}
func (dragonboatLog) Infof(string, ...any)              {}
func (dragonboatLog) Warningf(string, ...any)           {}
func (dragonboatLog) Errorf(string, ...any)             {}
func (dragonboatLog) Panicf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
