package replica_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/dedup"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// witness is a service that lets all it can see show in its state and replies.
func witness() *list {
	l := new(list)
	l.apply = func(c *fsm.Context, cmd []byte) ([]byte, error) {
		position := len(l.commands)
		l.commands[position-1] += fmt.Sprint(" ", c.Index(), c.Now().UnixNano(), c.Origin())
		if position%3 == 0 {
			c.Offer(fmt.Append(nil, "offer-of-", string(cmd)))
		}
		if position%5 == 0 {
			return nil, &ack.ServiceError{Code: position, Message: "no"}
		}
		return fmt.Append(nil, position), nil
	}
	return l
}

// run is a log full of copies, gaps and ends, and what one replica made of it.
type run struct {
	*node
	rng      *rand.Rand
	clients  [4]client
	records  []wire.Record
	results  []*replica.Result
	snapshot [][]byte // after each entry
}

type client struct {
	session wire.Session
	last    uint64
}

func randomRun(t *testing.T, seed uint64) *run {
	r := &run{node: blankNode(t, witness()), rng: rand.New(rand.NewPCG(seed, 0))}
	for i := range 50 {
		e := wire.Entry{Wall: r.rng.Int64N(int64(time.Minute)), Step: time.Duration(r.rng.Int64N(int64(2 * time.Second)))}
		if i%20 == 0 {
			changed := settings
			changed.SessionTTL = time.Duration(3+r.rng.IntN(8)) * time.Second
			changed.WindowCommands = 3 + r.rng.IntN(4)
			changed.KeyRetention, changed.MaxKeys, changed.MaxKeyBytes = changed.SessionTTL, 3, 1<<20
			e.Records = append(e.Records, &changed)
		}
		for range r.rng.IntN(6) {
			e.Records = append(e.Records, r.record())
		}
		r.records = append(r.records, e.Records...)
		result := r.commitEntry(e)
		for j, record := range e.Records {
			r.learn(record, result.Verdicts[j])
		}
		r.results, r.snapshot = append(r.results, result), append(r.snapshot, r.save())
	}
	return r
}

func (r *run) record() wire.Record {
	who := r.rng.IntN(len(r.clients))
	c := r.clients[who]
	below := func(n uint64) uint64 { return n - min(n, r.rng.Uint64N(4)) }
	switch dice := r.rng.IntN(34); {
	case dice < 4 && len(r.records) > 0:
		return r.records[r.rng.IntN(len(r.records))]
	case dice < 8 || c.session.Epoch == 0:
		return &wire.Open{ID: [16]byte{byte(who)}}
	case dice < 11:
		return &wire.Tick{}
	case dice == 11:
		return &wire.Close{Session: c.session}
	case dice == 12:
		return &wire.Resume{Session: c.session, Floor: below(c.last + 1)}
	case dice < 17:
		return &wire.Direct{Command: wire.Command{Key: []byte{byte(r.rng.IntN(5))}, Body: fmt.Append(nil, "keyed-", r.rng.IntN(2))}}
	}
	first := 1 + below(c.last+1)
	var commands []string
	for i := range r.rng.Uint64N(5) {
		commands = append(commands, fmt.Sprintf("%d/%d", c.session.Epoch, first+i))
	}
	return batch(c.session, below(c.last), first, commands...)
}

func (r *run) learn(record wire.Record, v replica.Verdict) {
	switch record := record.(type) {
	case *wire.Open:
		if c := &r.clients[record.ID[0]]; v.Grant != nil && v.Grant.Epoch != c.session.Epoch {
			*c = client{session: wire.Session{ID: record.ID, Epoch: v.Grant.Epoch}}
		}
	case *wire.Submit:
		if c, n := &r.clients[record.ID[0]], uint64(len(v.Acks.Replies)); n > 0 && c.session == record.Session {
			c.last = max(c.last, v.Acks.First+n-1)
		}
	}
}

func TestRestoringAfterAnyEntryAndReplayingTheRestChangesNothing(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := randomRun(t, seed)
			// One node takes all the snapshots, so each must also replace a later state.
			n := blankNode(t, witness())
			for i, snapshot := range r.snapshot {
				if !bytes.Equal(n.load(snapshot).save(), snapshot) {
					t.Fatalf("the snapshot of entry %d does not come back as it was", i+1)
				}
				for j := i + 1; j < len(r.log); j++ {
					if got := n.Apply(r.log[j]); !reflect.DeepEqual(got, r.results[j]) {
						t.Fatalf("from the snapshot of entry %d, entry %d gives\n%+v; want\n%+v", i+1, j+1, got, r.results[j])
					}
				}
				if !bytes.Equal(n.save(), r.save()) {
					t.Fatalf("from the snapshot of entry %d, the run ends in another state", i+1)
				}
			}
		})
	}
}

func TestThroughCopiesAndGapsEachSessionsCommandsRunOnceAndInOrder(t *testing.T) {
	var duplicates uint64
	stopped, ended := map[dedup.Verdict]bool{}, map[wire.Reason]bool{}
	for seed := range uint64(30) {
		r := randomRun(t, seed)
		last := map[uint64]uint64{}
		for _, cmd := range slices.DeleteFunc(r.service.commands, func(cmd string) bool {
			return strings.HasPrefix(cmd, "offer") || strings.HasPrefix(cmd, "keyed")
		}) {
			var epoch, seq uint64
			if _, err := fmt.Sscanf(cmd, "%d/%d", &epoch, &seq); err != nil || seq != last[epoch]+1 {
				t.Fatalf("seed %d: %q ran after number %d of its session (%v)", seed, cmd, last[epoch], err)
			}
			last[epoch] = seq
		}
		duplicates += r.Progress().Duplicates
		for _, result := range r.results {
			for _, v := range result.Verdicts {
				stopped[v.Stopped] = true
			}
			for _, end := range result.Ended {
				ended[end.Reason] = true
			}
		}
	}
	if duplicates == 0 || !stopped[dedup.Gap] || !stopped[dedup.Full] || !ended[wire.Closed] || !ended[wire.Expired] || !ended[wire.Restored] {
		t.Errorf("the runs were too tame: %d duplicates, verdicts %v, ends %v", duplicates, stopped, ended)
	}
}
