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
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/session"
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
		l.commands[position-1] += emit(c, position)
		if position%5 == 0 {
			return nil, &ack.ServiceError{Code: position, Message: "no"}
		}
		return fmt.Append(nil, position), nil
	}
	l.observe = func(c *fsm.Context, s fsm.Session, ended fsm.EndReason) {
		if last := len(l.commands) - 1; last >= 0 {
			l.commands[last] += fmt.Sprint(" ", s, ended, emit(c, last))
		}
	}
	return l
}

// emit does something that depends on n alone, and returns what it learned by that.
func emit(c *fsm.Context, n int) (learned string) {
	key := fmt.Sprint("key", n%5)
	switch n % 7 {
	case 0, 2, 6:
		c.Schedule(key, c.Now().Add(time.Duration(n%4-1)*2*time.Second), fmt.Append(nil, "timer-", n))
	case 3:
		learned = fmt.Sprint(" cancelled:", c.Cancel(key))
	case 4, 5:
		c.Effect(bytes.Repeat([]byte("e"), n%3))
	}
	if n%4 != 1 {
		learned += fmt.Sprint(" lane:", c.EffectOn(fmt.Sprint("lane", n%3), bytes.Repeat([]byte("l"), n%5)))
	}
	for to := range fsm.SessionID(20) {
		if n%2 == 0 && c.Send(to, bytes.Repeat([]byte("v"), n%3)) {
			learned += fmt.Sprint(" sent:", to)
		}
	}
	return learned
}

// opOf says what a session's command asks for, so that its copies are equal.
func opOf(epoch, seq uint64) wire.Op {
	switch {
	case seq%7 == 1:
		return wire.Subscribe
	case seq == 6 && epoch%3 == 0:
		return wire.Unsubscribe
	case seq == 4 && epoch%4 == 0:
		return wire.DeleteName
	}
	return wire.Apply
}

// run is a log full of copies, gaps and ends, and what one replica made of it.
type run struct {
	*node
	rng      *rand.Rand
	clients  [4]client
	holders  map[string]uint64 // of each name, as last heard
	records  []wire.Record
	results  []*replica.Result
	snapshot [][]byte  // after each entry
	readings []reading // likewise
}

type client struct {
	session wire.Session
	last    uint64
}

// reading is what a leader takes from the state, other than verdicts.
type reading struct {
	progress replica.Progress
	events   []*wire.Events
	effects  []*wire.EffectItem
	links    []wire.LinkItem
}

func (n *node) read() (r reading) {
	r.progress = n.Progress()
	for epoch := range r.progress.LastEpoch {
		if events := n.Events(epoch+1, wire.EventFloor{}); events != nil {
			r.events = append(r.events, events)
		}
	}
	for _, lane := range [...]string{"", "lane0", "lane1", "lane2"} {
		read := n.Lane(lane, 0, r.progress.Effects)
		if r.effects = append(r.effects, read.Effects...); read.Link != nil {
			r.links = append(r.links, *read.Link)
		}
	}
	return r
}

func (r reading) String() string {
	text := fmt.Sprintf("%+v %+v", r.progress, r.links)
	for _, events := range r.events {
		text += fmt.Sprintf("\n%+v", *events)
	}
	for _, effect := range r.effects {
		text += fmt.Sprintf("\n%+v", *effect)
	}
	return text
}

func randomRun(t *testing.T, seed uint64) *run {
	r := &run{node: blankNode(t, witness()), rng: rand.New(rand.NewPCG(seed, 0)), holders: map[string]uint64{}}
	for i := range 50 {
		e := wire.Entry{Wall: r.rng.Int64N(int64(time.Minute)), Step: time.Duration(r.rng.Int64N(int64(2 * time.Second)))}
		if i%20 == 0 {
			changed := settings
			changed.SessionTTL = time.Duration(3+r.rng.IntN(8)) * time.Second
			changed.WindowCommands = 3 + r.rng.IntN(4)
			changed.KeyRetention, changed.MaxKeys, changed.MaxKeyBytes = changed.SessionTTL, 3, 1<<20
			changed.MaxTimers, changed.MaxEventBytes, changed.MaxBacklogBytes = 3, 200, 20+r.rng.IntN(100)
			lanes := wire.LaneSettings{MaxBytes: 300 + r.rng.IntN(500)}
			e.Records = append(e.Records, &changed, &wire.Versions{Format: 2}, &wire.Lanes{LaneSettings: lanes, Mark: []string{"lane2"}, Seed: seed})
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
		r.readings = append(r.readings, r.read())
	}
	return r
}

func (r *run) record() wire.Record {
	who := r.rng.IntN(len(r.clients))
	c := r.clients[who]
	below := func(n uint64) uint64 { return n - min(n, r.rng.Uint64N(4)) }
	switch dice := r.rng.IntN(46); {
	case dice < 4 && len(r.records) > 0:
		return r.records[r.rng.IntN(len(r.records))]
	case dice < 8 || c.session.Epoch == 0:
		return &wire.Open{ID: [16]byte{byte(who)}, Name: nameOf(who), Expected: r.holders[nameOf(who)]}
	case dice < 11:
		return &wire.Tick{}
	case dice == 11:
		return &wire.Close{Session: c.session}
	case dice == 12:
		return &wire.Resume{Session: c.session, Floor: below(c.last + 1), Name: nameOf(who)}
	case dice < 17:
		return &wire.Direct{Command: wire.Command{Key: []byte{byte(r.rng.IntN(5))}, Body: fmt.Append(nil, "keyed-", r.rng.IntN(2))}}
	case dice < 20:
		return &wire.Finished{Through: r.Progress().EffectFloor + r.rng.Uint64N(6)}
	case dice < 28:
		return r.laneRecord()
	}
	first := 1 + below(c.last+1)
	record := batch(c.session, below(c.last), first)
	if events := r.Events(c.session.Epoch, wire.EventFloor{}); events != nil {
		record.Events = wire.EventFloor{Subscription: events.Subscription, Floor: below(events.First + 1)}
	}
	for i := range r.rng.Uint64N(5) {
		cmd := wire.Command{Op: opOf(c.session.Epoch, first+i), Body: fmt.Appendf(nil, "%d/%d", c.session.Epoch, first+i)}
		if nameOf(who) != "" && first+i < 4 { // before any DeleteName
			cmd.Cursor = cmd.Body
		}
		record.Commands.Add(cmd.Encode())
	}
	return record
}

func (r *run) laneRecord() wire.Record {
	lane := [...]string{"", "lane0", "lane1", "lane2"}[r.rng.IntN(4)]
	waiting := r.Lane(lane, 0, 3).Effects
	switch dice := r.rng.IntN(8); {
	case len(waiting) == 0 || dice == 0:
		return &wire.ResetLink{Lane: lane, How: wire.Reset(r.rng.IntN(4))}
	case dice == 1:
		return &wire.Bind{Lane: lane, Receiver: 7, Delivered: waiting[0].Position, Ahead: true}
	}
	handled := &wire.Handled{Lane: lane, Position: waiting[r.rng.IntN(len(waiting))].Position, Outcome: wire.Outcome(r.rng.IntN(3))}
	if handled.Floor = waiting[0].Number - 1; r.rng.IntN(8) == 0 {
		handled.Floor++ // as if a restore had overtaken it
	}
	if handled.Outcome == wire.Reported {
		handled.Report = []byte("report")
	}
	return handled
}

// nameOf lets two clients fight over one name.
func nameOf(who int) string { return [...]string{"", "own", "shared", "shared"}[who] }

func (r *run) learn(record wire.Record, v replica.Verdict) {
	switch record := record.(type) {
	case *wire.Open:
		if v.Taken != nil {
			r.holders[record.Name] = v.Taken.Epoch
		}
		if c := &r.clients[record.ID[0]]; v.Welcome != nil && v.Welcome.Epoch != c.session.Epoch {
			*c = client{session: wire.Session{ID: record.ID, Epoch: v.Welcome.Epoch}}
		}
	case *wire.Submit:
		if c, n := &r.clients[record.ID[0]], uint64(len(v.Acks.Replies)); n > 0 && c.session == record.Session {
			c.last = max(c.last, v.Acks.First+n-1)
		}
	}
}

func TestRestoringAfterAnyEntryAndReplayingTheRestChangesNothing(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := randomRun(t, seed)
			r.noteFeatures(seen)
			// One node takes all the snapshots, so each must also replace a later state.
			n := blankNode(t, witness())
			for i, snapshot := range r.snapshot {
				if !bytes.Equal(n.load(snapshot).save(), snapshot) {
					t.Fatalf("the snapshot of entry %d does not come back as it was", i+1)
				}
				if got, want := n.read().String(), r.readings[i].String(); got != want {
					t.Fatalf("from the snapshot of entry %d, a leader reads\n%s; want\n%s", i+1, got, want)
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
	for feature, was := range seen {
		if !was {
			t.Errorf("no run had this: %s", feature)
		}
	}
}

func (r *run) noteFeatures(seen map[string]bool) {
	for i, read := range r.readings {
		p, result := read.progress, r.results[i]
		for feature, is := range map[string]bool{
			"several names":        p.Names > 1,
			"several timers":       p.Timers > 1,
			"effects partly done":  p.Effects > 1 && p.EffectFloor > 0,
			"lanes partly done":    p.Lanes > 1 && slices.ContainsFunc(read.links, func(l wire.LinkItem) bool { return l.Delivered.Number > 0 }),
			"a lane full":          slices.ContainsFunc(r.service.commands, func(cmd string) bool { return strings.Contains(cmd, "is full") }),
			"offers held back":     p.Offers > 0 && p.Due > p.Now,
			"events partly taken":  slices.ContainsFunc(read.events, func(e *wire.Events) bool { return e.First > 1 && len(e.Events) > 0 }),
			"a mailbox overflowed": slices.ContainsFunc(read.events, func(e *wire.Events) bool { return e.Overflowed }),
			"a session fenced":     slices.ContainsFunc(result.Ended, func(e replica.Ending) bool { return e.Reason == wire.Fenced }),
			"a cursor handed on":   slices.ContainsFunc(result.Verdicts, func(v replica.Verdict) bool { return v.Welcome != nil && v.Welcome.Cursor != nil }),
		} {
			seen[feature] = seen[feature] || is
		}
	}
}

func TestThroughCopiesAndGapsEachSessionsCommandsRunOnceAndInOrder(t *testing.T) {
	var duplicates uint64
	stopped, ended := map[error]bool{}, map[wire.Reason]bool{}
	for seed := range uint64(30) {
		r := randomRun(t, seed)
		last := map[uint64]uint64{}
		for _, cmd := range slices.DeleteFunc(r.service.commands, func(cmd string) bool {
			return !strings.ContainsAny(cmd[:1], "0123456789") // not a session's
		}) {
			var epoch, seq uint64
			_, err := fmt.Sscanf(cmd, "%d/%d", &epoch, &seq)
			for opOf(epoch, last[epoch]+1) != wire.Apply {
				last[epoch]++
			}
			if err != nil || seq != last[epoch]+1 {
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
	if duplicates == 0 || !stopped[session.ErrGap] || !stopped[session.ErrWindowFull] || !ended[wire.Closed] || !ended[wire.Expired] || !ended[wire.Restored] {
		t.Errorf("the runs were too tame: %d duplicates, verdicts %v, ends %v", duplicates, stopped, ended)
	}
}
