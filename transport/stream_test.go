package transport_test

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/transport"
)

// pausing is a part of a snapshot that has no bytes, and takes that long.
type pausing time.Duration

func (p pausing) Read([]byte) (int, error) {
	time.Sleep(time.Duration(p))
	return 0, io.EOF
}

// lone is a guarded follower with no cluster, and the transport of whoever calls on it.
type lone struct {
	*raft.Raft
	caller *raft.InmemTransport
}

var leaderHeader = raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("leader"), Addr: []byte("leader")}

func startLone(t *testing.T) lone {
	_, inner := raft.NewInmemTransport("follower")
	_, caller := raft.NewInmemTransportWithTimeout("leader", time.Hour)
	caller.Connect("follower", inner)
	config, store, guard := raft.DefaultConfig(), raft.NewInmemStore(), transport.NewGuard(inner)
	config.LocalID, config.Logger = "follower", hclog.NewNullLogger()
	r, err := raft.NewRaft(config, new(raft.MockFSM), store, store, raft.NewInmemSnapshotStore(), guard)
	check(t, err)
	guard.Watch(r)
	t.Cleanup(func() { check(t, r.Shutdown().Error()) })
	return lone{r, caller}
}

// send sends the snapshot of a MockFSM that has two empty commands, with a pause in the middle.
func (l lone) send(index uint64, pause time.Duration) error {
	req := &raft.InstallSnapshotRequest{
		RPCHeader: leaderHeader, SnapshotVersion: 1, Term: 1, LastLogIndex: index, LastLogTerm: 1, Size: 3,
		Configuration: raft.EncodeConfiguration(raft.Configuration{}),
	}
	content := io.MultiReader(strings.NewReader("\x92\xa0"), pausing(pause), strings.NewReader("\xa0"))
	return l.caller.InstallSnapshot("follower", "follower", req, new(raft.InstallSnapshotResponse), content)
}

func TestASnapshotThatStopsArrivingLeavesTheFollowerFreeForAnotherLeader(t *testing.T) {
	for name, index := range map[string]uint64{"a new one": 20, "a copy of the last": 10} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				follower := startLone(t)
				check(t, follower.send(10, 0))
				ended := make(chan error)
				go func() { ended <- follower.send(index, 30*time.Minute) }()
				synctest.Wait()

				start, heartbeat := time.Now(), &raft.AppendEntriesRequest{RPCHeader: leaderHeader, Term: 2}
				check(t, follower.caller.AppendEntries("follower", "follower", heartbeat, new(raft.AppendEntriesResponse)))
				if waited := time.Since(start); waited > time.Minute {
					t.Errorf("the next leader was heard after %v of simulated time", waited)
				}
				if err := <-ended; follower.AppliedIndex() != 10 {
					t.Errorf("the follower is at entry %d, and the sender has the error %v", follower.AppliedIndex(), err)
				}
			})
		})
	}
}

func TestASnapshotThatAlwaysPausesGetsThroughTheSecondTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		follower := startLone(t)
		if err := follower.send(10, 5*time.Minute); err == nil || !strings.Contains(err.Error(), "stopped arriving") {
			t.Errorf("the first attempt got %v", err)
		}
		if check(t, follower.send(10, 5*time.Minute)); follower.AppliedIndex() != 10 {
			t.Errorf("the follower is at entry %d", follower.AppliedIndex())
		}
	})
}
