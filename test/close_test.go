package test

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/goleak"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

func TestClosingAClientWaitsForAcksAndEndsItsSession(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newList()})
	client := dial(t, node.Addr())
	if isClosed(client.Done()) || client.Err() != nil {
		t.Fatalf("a new client has ended: %v", client.Err())
	}

	pending := accept(t, client, "last words")
	must(t, client.Close())
	wantReply(t, pending, "1")
	if !isClosed(client.Done()) || !errors.Is(client.Err(), raftonce.ErrClosed) {
		t.Fatalf("after Close, Err is %v", client.Err())
	}
	harness.WaitFor(t, "the session to end", func() bool { return node.Status().Sessions == 0 })

	_, err := client.Submit(bounded(t), []byte("after"))
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrClosed)
	must(t, client.Flush(bounded(t)))
	must(t, client.Close())
}

func TestClosingAClientSettlesWhatHasNoAck(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	client := dial(t, startAlone(t, raftonce.Config{Service: g.list(), Limits: raftonce.Limits{WindowCommands: 1}}).Addr())
	sent := accept(t, client, "hold")
	harness.Receive(t, "the service to block", g.reached)
	ctx, waiting := bounded(t), make(chan error, 1)
	go func() {
		_, err := client.SubmitAsync(ctx, []byte("no room"))
		waiting <- err
	}()

	must(t, client.Close())
	_, err := sent.Wait(ended(t))
	wantOutcome(t, err, raftonce.ErrUnknownOutcome, raftonce.ErrClosed)
	wantOutcome(t, harness.Receive(t, "the caller that had no room", waiting), raftonce.ErrNotApplied, raftonce.ErrClosed)
	wantOutcome(t, client.Flush(ctx), raftonce.ErrUnknownOutcome, raftonce.ErrClosed)
}

// The tests that count goroutines cannot run beside others.

func TestClosingEverythingUnderLoadLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	service := newList()
	node := startAlone(t, raftonce.Config{Service: service})
	var (
		callers, closers sync.WaitGroup
		mu               sync.Mutex
		acked            = map[string]string{}
		notApplied       []string
	)
	ctx, clients := bounded(t), []*raftonce.Client{dial(t, node.Addr()), dial(t, node.Addr()), dial(t, node.Addr())}
	for i, caller := range numbered("caller", 30) {
		callers.Go(func() {
			for n := 0; ; n++ {
				cmd := caller + "-" + strconv.Itoa(n)
				reply, err := clients[i%len(clients)].Submit(ctx, []byte(cmd))
				mu.Lock()
				if err == nil {
					acked[cmd] = string(reply)
				} else if errors.Is(err, raftonce.ErrNotApplied) {
					notApplied = append(notApplied, cmd)
				}
				mu.Unlock()
				if err != nil {
					if !errors.Is(err, raftonce.ErrClosed) {
						t.Errorf("%s got the error %v", cmd, err)
					}
					return
				}
			}
		})
	}
	harness.WaitFor(t, "load", func() bool { return service.applyCalls() > 300 })

	closers.Go(func() { _ = clients[0].Close() })
	must(t, node.Close())
	for _, client := range clients {
		closers.Go(func() { _ = client.Close() })
	}
	closers.Wait()
	callers.Wait()

	if !isClosed(node.Done()) || !errors.Is(node.Err(), raftonce.ErrClosed) {
		t.Errorf("after Close, the node's Err is %v", node.Err())
	}
	items := service.all()
	for cmd, reply := range acked {
		if position := slices.Index(items, cmd) + 1; strconv.Itoa(position) != reply {
			t.Errorf("%s was acked at %s, and is at %d", cmd, reply, position)
		}
	}
	for _, cmd := range notApplied {
		if slices.Contains(items, cmd) {
			t.Errorf("%s was said not to have applied, and has", cmd)
		}
	}
}

// When raft shuts down, it never answers for the entries that have committed
// and still wait for the state machine.
func TestNodeThatStopsBehindASlowServiceLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	// Raft drops such an entry only half of the time.
	const nodes = 4
	var stops []func()
	for range nodes {
		g := newGate(t)
		node := startAlone(t, raftonce.Config{Service: g.list()})
		raw := rawOpen(t, node.Addr())
		for number := range uint64(3) {
			before := node.Raft().AppliedIndex()
			raw.send(batch(0, number+1, "hold"))
			harness.WaitFor(t, "the entry to commit", func() bool { return node.Raft().AppliedIndex() > before })
		}
		closed := make(chan error, 1)
		go func() { closed <- node.Close() }()
		stops = append(stops, func() {
			harness.WaitFor(t, "raft to shut down", func() bool { return node.Raft().State() == raft.Shutdown })
			g.open()
			must(t, harness.Receive(t, "Close", closed))
		})
	}
	for _, stop := range stops {
		stop()
	}
}

// Raft panics if it is shut down while it waits for its FSM in a Restore.
func TestClosingDuringRaftsRestoreWaitsForIt(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, _, _ := b.roles()
		beginSlowRestore(t, b, leader)
		must(t, leader.Close())
		if has := len(leader.service.all()); has != 3 {
			t.Errorf("Close has returned with %d commands in the service, and the snapshot has 3", has)
		}
	})
}

// cutFails is a log store on a disk that can no longer delete.
type cutFails struct {
	raft.LogStore
	broken *atomic.Bool
}

func (s cutFails) DeleteRange(from, to uint64) error {
	if s.broken.Load() {
		return errors.New("no space left on device")
	}
	return s.LogStore.DeleteRange(from, to)
}

func TestNodeWhoseDiskFailsInRaftsRestoreStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var broken atomic.Bool
		b := &bubble{t: t, peers: street("bubble", "n1"), configure: func(c *raftonce.Config) { c.LogStore = cutFails{c.LogStore, &broken} }}
		n := &bubbleNode{id: "n1", dir: t.TempDir(), disk: &slowStore{InmemStore: raft.NewInmemStore()}}
		b.nodes = map[string]*bubbleNode{"n1": n}
		b.start(n)
		b.within(time.Minute, "it to be ready", b.allReady)
		applyMany(t, n, 3, 1)
		taken := n.Raft().Snapshot()
		must(t, taken.Error())
		meta, content, err := taken.Open()
		must(t, err)

		broken.Store(true)
		if err := errors.Join(n.Raft().Restore(meta, content, 0), content.Close()); err == nil {
			t.Error("the Restore has not failed")
		}
		b.within(time.Minute, "it to stop", func() bool { return n.Err() != nil })
		if err := n.Err(); !strings.Contains(err.Error(), "no space left") {
			t.Errorf("it stopped with: %v", err)
		}
		time.Sleep(time.Minute) // for raft's timers
	})
}

func TestClosingALeaderWhoseRestoreHangsLetsTheOthersGoOn(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, first, second := b.roles()
		download, source := io.Pipe()
		restored := make(chan error, 1)
		go func() { restored <- leader.Raft().Restore(&raft.SnapshotMeta{Version: 1, Size: 1}, download, 0) }()
		time.Sleep(time.Second)
		wantMention(t, leader.Close(), "has not stopped")
		b.within(10*heartbeatTimeout, "another leader", func() bool {
			return first.Raft().State() == raft.Leader || second.Raft().State() == raft.Leader
		})
		must(t, source.Close())
		if err := <-restored; err == nil {
			t.Error("half a snapshot was restored")
		}
		<-leader.Done()
	})
}
