package test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// Raft that is shut down while it reads committed entries drops each batch of them by the toss of a coin.
// An FSM that was busy meanwhile may take the next, by another toss. So these tests try many times.
const shutdowns = 40

func oneEntryABatch(c *raft.Config) { c.MaxAppendEntries = 1 }

// slowShelf takes a second for each command.
type slowShelf struct {
	*shelf
	began chan struct{}
}

func (s slowShelf) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	s.began <- struct{}{}
	time.Sleep(time.Second)
	return s.shelf.Apply(c, cmd)
}

func TestNodeThatClosesAsItCatchesUpLeavesNoHoleInItsDatabase(t *testing.T) {
	inBubble(t, func(c *raftonce.Config) { c.TuneRaft = oneEntryABatch }, func(t *testing.T, b *bubble) {
		leader, follower, _ := b.roles()
		for i := range 10 {
			_, err := leader.Apply(bounded(t), []byte(strconv.Itoa(i)))
			must(t, err)
		}
		time.Sleep(heartbeatTimeout)
		must(t, follower.Close())
		for range shutdowns {
			dir := t.TempDir() // an empty database is rebuilt from the log
			database, err := openShelf(dir)
			must(t, err)
			service := slowShelf{database, make(chan struct{}, 10)}
			undo := b.alsoConfigure(func(c *raftonce.Config) { c.Service = service })
			b.start(follower)
			undo()
			follower.disk.reads.set(50 * time.Millisecond)
			<-service.began
			must(t, errors.Join(follower.Close(), database.Close()))
			follower.disk.reads.set(0)
			if err := follower.Err(); !errors.Is(err, raftonce.ErrClosed) || strings.Contains(follower.log.String(), "has stopped") {
				t.Errorf("the node has ended with %v", err)
			}

			database, err = openShelf(dir)
			must(t, err)
			stored := database.all()
			if must(t, database.Close()); len(stored) == 0 || !slices.Equal(stored, leader.service.all()[:len(stored)]) {
				t.Fatalf("the database has the commands %q", stored)
			}
		}
	})
}

// rosterFSM is on disk, and stores the number of members beside its commands.
type rosterFSM struct{ *diskFSM }

func openRosterFSM(disk *tome, pause func()) rosterFSM {
	f := rosterFSM{openDiskFSM(disk)}
	f.pause = pause
	return f
}

func (f rosterFSM) StoreConfiguration(_ uint64, c raft.Configuration) {
	f.add(fmt.Sprint(len(c.Servers), " members"))
}

// withBacklog returns a cluster of one whose log has three commands, and a change of members after the first.
func withBacklog(t *testing.T) (*adopter, *slowStore) {
	a, store, two := newAdopter("n1"), &slowStore{InmemStore: raft.NewInmemStore()}, voting("n1", "n2")
	a.logs, a.stable, a.tune, two.Servers[1].Suffrage = store, store, oneEntryABatch, raft.Nonvoter
	must(t, raft.BootstrapCluster(a.config(), store, store, a.snaps, a.trans, voting("n1")))
	must(t, store.StoreLogs([]*raft.Log{
		{Index: 2, Term: 1, Data: []byte("a")},
		{Index: 3, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(two)},
		{Index: 4, Term: 1, Data: []byte("b")},
		{Index: 5, Term: 1, Data: []byte("c")},
	}))
	return a, store
}

// interrupt starts a node on the backlog, and returns while its FSM is busy with the first command.
func interrupt(t *testing.T, open func(pause func()) raft.FSM) *raftonce.Node {
	a, store := withBacklog(t)
	began := make(chan struct{}, 3)
	node := a.start(t, open(func() {
		began <- struct{}{}
		time.Sleep(time.Second)
	}))
	store.reads.set(50 * time.Millisecond)
	<-began
	return node
}

func TestFSMOnDiskMissesNoChangeOfMembersAsItsNodeCloses(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		for range 2 * shutdowns {
			disk := new(tome)
			must(t, interrupt(t, func(pause func()) raft.FSM { return openRosterFSM(disk, pause) }).Close())
			if want := []string{"1 members", "a", "2 members", "b", "c"}; !slices.Equal(disk.Items, want[:len(disk.Items)]) {
				t.Fatalf("the database has %q", disk.Items)
			}
		}
	})
}

func TestProgramThatShutsItsRaftDownItselfAppliesNothingAfterAHole(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		for range 4 * shutdowns {
			inner := new(memoryFSM)
			node := interrupt(t, func(pause func()) raft.FSM { inner.pause = pause; return inner })
			must(t, errors.Join(node.Raft().Shutdown().Error(), node.Close()))
			if got, want := inner.items(), []string{"a", "b", "c"}; !slices.Equal(got, want[:len(got)]) {
				t.Fatalf("the FSM has had %q", got)
			}
		}
	})
}

// Both commands have committed when the node closes, and the barrier between them looks like a hole.
func TestProposalThatIsLeftToTheNextStartGetsRaftsOwnError(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		for range shutdowns {
			node := newAdopter("n1").lead(t, &memoryFSM{pause: func() { time.Sleep(time.Second) }})
			first := node.Propose("", []byte("a"), 0)
			elapse(time.Millisecond)
			node.Raft().Barrier(0)
			second := node.Propose("", []byte("b"), 0)
			elapse(time.Millisecond)
			must(t, errors.Join(node.Raft().Shutdown().Error(), node.Close(), first.Error(), node.ReadStale(func() {})))
			wantVeryError(t, second, raft.ErrRaftShutdown)
		}
	})
}

// hookedLog calls read before it reads an entry.
type hookedLog struct {
	raft.LogStore
	read func(index uint64)
}

func (l hookedLog) GetLog(index uint64, into *raft.Log) error {
	l.read(index)
	return l.LogStore.GetLog(index, into)
}

// The read's barrier commits together with the backlog, and may be the next that the FSM's goroutine takes.
// That needs so many tries that this runs alone, or it would starve the tests on the real clock.
func TestReadSeesNoStateWithAHole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer elapse(10 * time.Second) // for raft's own stragglers
		for range 50 * shutdowns {
			a, store := withBacklog(t)
			var (
				running     atomic.Pointer[raft.Raft]
				began, shut = make(chan struct{}), make(chan struct{})
				begin       = sync.OnceFunc(func() { close(began) })
				shutDown    = sync.OnceFunc(func() { <-began; running.Load().Shutdown(); close(shut) })
			)
			a.logs = hookedLog{store, func(index uint64) {
				if index == 5 && running.Load() != nil {
					shutDown()
				}
			}}
			inner := openRosterFSM(new(tome), func() { begin(); <-shut })
			node, err := raftonce.NewRaft(a.config(), inner, a.logs, a.stable, a.snaps, a.trans, a.cfg) // start would keep each until the end
			must(t, err)
			running.Store(node.Raft())
			store.writes.set(time.Millisecond)
			<-node.Raft().LeaderCh()
			var saw []string
			if node.Read(t.Context(), func() { saw = inner.items() }) == nil && !slices.Contains(saw, "c") {
				t.Errorf("a read has seen only %q", saw)
			}
			<-shut
			must(t, node.Close())
		}
	})
}

// shutDownAsItVotes has raft shut down while it answers a request for its vote, which sets its State back to Follower.
// Raft tells its observers in any order, and this one yields, so that some hear of the shutdown only after that.
func shutDownAsItVotes(a *adopter, r *raft.Raft) {
	var shutting sync.WaitGroup
	defer shutting.Wait()
	down := make(chan struct{})
	r.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if _, asked := o.Data.(raft.RequestVoteRequest); asked {
			shutting.Go(func() { r.Shutdown() })
			<-down
		} else if o.Data == raft.Shutdown {
			close(down)
			for range 50 {
				runtime.Gosched()
			}
		}
		return false
	}))
	_, peer := raft.NewInmemTransport("n2")
	peer.Connect("n1", a.trans)
	_ = peer.RequestVote("n1", "n1", &raft.RequestVoteRequest{
		RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, Addr: []byte("n2")}, Term: 9, LeadershipTransfer: true,
	}, new(raft.RequestVoteResponse))
}

func TestNodeStopsThoughALastRequestHasSetRaftsStateBack(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		for range shutdowns {
			a := newAdopter("n1")
			node := a.lead(t, new(memoryFSM))
			shutDownAsItVotes(a, node.Raft())
			if elapse(time.Minute); !errors.Is(node.Err(), raft.ErrRaftShutdown) {
				t.Fatalf("raft's state is %v, and the node says: %v", node.Raft().State(), node.Err())
			}
		}
	})
}

// The barrier before "b" looks like a hole, so "b" is left to the next start. The read's own barrier passes all the same.
func TestReadMissesNoEntryThatIsLeftToTheNextStart(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		for range 2 * shutdowns {
			a, inner := newAdopter("n1"), &memoryFSM{pause: func() { time.Sleep(time.Second) }}
			node := a.lead(t, inner)
			node.Raft().Apply([]byte("a"), 0)
			node.Raft().Barrier(0)
			node.Raft().Apply([]byte("b"), 0)
			elapse(time.Millisecond)
			var reading sync.WaitGroup
			reading.Go(func() {
				var saw []string
				if node.Read(bounded(t), func() { saw = inner.items() }) == nil && !slices.Contains(saw, "b") {
					t.Errorf("a read has seen only %q", saw)
				}
			})
			elapse(time.Millisecond)
			shutDownAsItVotes(a, node.Raft())
			reading.Wait()
		}
	})
}
