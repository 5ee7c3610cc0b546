package test

import (
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// lastFirst is the highest number at which a batch may start for a node of the
// first release, which may be among the followers.
const lastFirst = math.MaxUint64 - wire.MaxWindow

func TestBatchThatIsCutNearTheLastNumberStopsNoNode(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newList()})
	raw := rawOpen(t, node.Addr())
	raw.send(batch(0, lastFirst, make([]string, 8193)...))
	raw.wantHangUp()
	submit(t, dial(t, node.Addr()), "a", "1")
}

func TestLogThatHoldsABatchPastTheLastNumberOpens(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	node := startAlone(t, raftonce.Config{Dir: dir, Service: newList()})
	raw := rawOpen(t, node.Addr())
	cutOff := &wire.Submit{Session: raw.session, Batch: *batch(0, lastFirst+8192, "never")}
	must(t, node.Raft().Apply(harness.Entry(&wire.Entry{Records: []wire.Record{cutOff}}), patience).Error())
	must(t, node.Close())
	submit(t, dial(t, startAlone(t, raftonce.Config{Dir: dir, Service: newList()}).Addr()), "a", "1")
}

// edgyBatch draws every field from around a bound, or from around a place where the
// leader cuts.
func edgyBatch(random *rand.Rand, most int) *wire.Batch {
	near := func(edges ...uint64) uint64 { return edges[random.IntN(len(edges))] + random.Uint64N(3) - 1 }
	text := func(edges ...uint64) []byte { return []byte(strings.Repeat("x", int(near(edges...)))) }
	n := min(near(2, 32, 8192, wire.MaxWindow), uint64(most))
	b := &wire.Batch{
		Floor:  near(1, 1, 1, math.MaxUint64),
		First:  near(1, 2, 2, 1<<32, lastFirst-n, lastFirst-n, lastFirst, math.MaxUint64-n),
		Events: wire.EventFloor{Subscription: near(1, math.MaxUint64), Floor: near(1, math.MaxUint64)},
	}
	for range n {
		var cmd wire.Command
		if random.Uint64N(n) < 3 {
			cmd = wire.Command{
				Body: text(1, 4, 2*wire.MaxText), Key: text(1, wire.MaxLabel-1), Fingerprint: text(1, wire.MaxLabel-1), Cursor: text(1, wire.MaxCursor-1),
				Op: wire.Op(random.IntN(4)), Refusal: wire.Status(random.IntN(2) * random.IntN(14)), Deadline: int64(near(1, math.MaxInt64)),
			}
		}
		b.Commands.Add(cmd.Encode())
	}
	return b
}

// sendEdgyBatches has several clients at once, so that their batches are gathered too.
func sendEdgyBatches(t *testing.T, node *raftonce.Node, most int) {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	for range 15 {
		var answered sync.WaitGroup
		for _, raw := range []*rawClient{rawOpen(t, node.Addr()), rawOpen(t, node.Addr()), rawOpen(t, node.Addr())} {
			frames := tcp.AppendMessage(tcp.AppendMessage(nil, edgyBatch(random, most)), new(wire.Goodbye))
			answered.Go(func() {
				_ = raw.link.WriteFrames(frames) // the node may hang up first
				for m, err := raw.read(); err == nil; m, err = raw.read() {
					if _, ended := m.(*wire.Ended); ended {
						break
					}
				}
			})
		}
		answered.Wait()
		must(t, node.Err())
	}
}

func TestNoBatchHoweverCutAndGatheredMakesAnEntryThatAReplicaRefuses(t *testing.T) {
	t.Parallel()
	limits := raftonce.Limits{MaxMessageBytes: 4, WindowCommands: wire.MaxWindow}
	refuseLong := func(cmd []byte) error {
		if len(cmd) > 2 {
			return &raftonce.ServiceError{Message: strings.Repeat("no", wire.MaxText)}
		}
		return nil
	}
	for name, check := range map[string]func([]byte) error{"cut by the entry": nil, "cut for a check": refuseLong} {
		t.Run(name, func(t *testing.T) {
			store, log := raft.NewInmemStore(), new(townLog)
			node := startAlone(t, raftonce.Config{Service: sink{}, Limits: limits, Check: check, LogStore: store, StableStore: store, Logger: log.logger()})
			sendEdgyBatches(t, node, wire.MaxWindow+1)
			for index := range node.Raft().LastIndex() {
				entry, err := storage.ReadEntry(store, index+1)
				if must(t, err); entry.Ours == nil {
					continue
				}
				for _, record := range entry.Ours.Records {
					if submit, ok := record.(*wire.Submit); ok && submit.First > lastFirst {
						t.Fatalf("entry %d has a batch from number %d", index+1, submit.First)
					}
				}
			}
			if strings.Contains(log.String(), "level=ERROR") {
				t.Errorf("the leader drafted an entry that it could not encode:\n%s", log)
			}
		})
	}
	t.Run("cut for a wrapped FSM", func(t *testing.T) {
		c := &ownCluster{attach: raftonce.AttachConfig{Limits: limits, Check: refuseLong}}
		node := c.enabled(t, 1).node
		sendEdgyBatches(t, node, 4)
		_, err := node.Apply(bounded(t), []byte("a"))
		must(t, err)
	})
}
