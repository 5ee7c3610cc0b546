package replica_test

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wire"
)

// These tests run in a bubble, where a sleep is what brings a commit about.

// content is what a database holds.
type content struct {
	Commands []string
	Rows     map[string][]byte
}

func (c content) clone() content {
	rows := map[string][]byte{}
	maps.Copy(rows, c.Rows)
	return content{slices.Clone(c.Commands), rows}
}

// onDisk is a list that is a Durable.
type onDisk struct {
	*list
	rows      map[string][]byte
	committed *content
	failIn    int // the number of the call that fails, or 0

	counting sync.Mutex // a commit that the last one has scheduled does not follow from anything that the test did
}

func (d *onDisk) rowCount() int {
	d.counting.Lock()
	defer d.counting.Unlock()
	return len(d.rows)
}

func (d *onDisk) call() error {
	if d.failIn--; d.failIn == 0 {
		return syscall.EIO
	}
	return nil
}

func (d *onDisk) GetRow(key []byte) ([]byte, error) { return d.rows[string(key)], d.call() }

func (d *onDisk) PutRow(key, value []byte) error {
	d.counting.Lock()
	defer d.counting.Unlock()
	if d.rows[string(key)] = value; value == nil {
		delete(d.rows, string(key))
	}
	return d.call()
}

func (d *onDisk) ScanRows(from []byte, each func(key, value []byte) bool) error {
	for _, key := range slices.Sorted(maps.Keys(d.rows)) {
		if key >= string(from) && !each([]byte(key), d.rows[key]) {
			break
		}
	}
	return d.call()
}

func (d *onDisk) Commit() error {
	err := d.call()
	if err == nil {
		*d.committed = content{d.commands, d.rows}.clone()
	}
	return err
}

func (d *onDisk) Snapshot() (io.WriterTo, error) {
	view := new(bytes.Buffer)
	return view, gob.NewEncoder(view).Encode(d.committed)
}

func (d *onDisk) Restore(r io.Reader) error {
	var restored content
	err := gob.NewDecoder(r).Decode(&restored)
	*d.committed, d.commands, d.rows = restored.clone(), restored.Commands, restored.clone().Rows
	return err
}

// host is a node's stores and its database, which outlast its machines.
type host struct {
	t         *testing.T
	stores    *storage.Adopted
	committed content
}

func newHost(t *testing.T, log []*raft.Log) *host {
	memory := raft.NewInmemStore()
	stores, err := storage.Adopt(storage.Stores{Log: memory, Stable: memory, Snapshots: raft.NewInmemSnapshotStore()})
	if err = errors.Join(err, memory.StoreLogs(log)); err != nil {
		t.Fatal(err)
	}
	return &host{t: t, stores: stores}
}

// start returns a machine that has only what was committed. Whatever an earlier one does is lost.
func (h *host) start(service *list, failIn int) (*node, *onDisk, error) {
	opened := h.committed.clone()
	service.commands = opened.Commands
	d := &onDisk{list: service, rows: opened.Rows, committed: &h.committed, failIn: failIn}
	n := &node{Machine: fsm.New(d, slog.New(slog.DiscardHandler)).(*replica.Machine), t: h.t, service: service}
	return n, d, n.Resume(h.stores.Guarded, replica.Starting)
}

func (h *host) mustStart(service *list) (*node, *onDisk) {
	h.t.Helper()
	n, d, err := h.start(service, 0)
	if err != nil {
		h.t.Fatal(err)
	}
	return n, d
}

func crash(n *node, d *onDisk) {
	_ = n.Read(func() { d.committed = new(content) })
	_ = n.Close()
}

func awaitCommit() {
	time.Sleep(time.Second)
	synctest.Wait()
}

func (n *node) library() []byte {
	var b bytes.Buffer
	if err := n.Read(func() { _ = n.WriteLibrary(&b) }); err != nil {
		n.t.Fatal(err)
	}
	return b.Bytes()
}

// replay gives a machine the log through an entry. Each is skipped, or has the result that it had in memory.
func (r *run) replay(n *node, from, through int) error {
	n.t.Helper()
	for i := from; i < through; i++ {
		switch got := n.Apply(r.log[i]).(type) {
		case nil:
		case error:
			return got
		default:
			if !reflect.DeepEqual(got, r.results[i]) {
				n.t.Fatalf("entry %d gives\n%+v; want\n%+v", i+1, got, r.results[i])
			}
		}
	}
	return nil
}

func (r *run) expectSame(n *node, entries int) {
	n.t.Helper()
	inMemory := blankNode(n.t, witness()).load(r.snapshot[entries-1])
	if !bytes.Equal(n.library(), inMemory.library()) || !slices.Equal(n.service.commands, inMemory.service.commands) {
		n.t.Fatalf("after entry %d, the state on disk is\n%v\nand in memory\n%v", entries, n.read(), inMemory.read())
	}
}

func TestRowsHoldTheWholeStateWhereverCommitsAndCrashesFall(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			t.Log("seed", seed)
			r, rng := randomRun(t, seed), rand.New(rand.NewPCG(seed, 1))
			h := newHost(t, r.log)
			n, d := h.mustStart(witness())
			for i := range r.log {
				if err := r.replay(n, i, i+1); err != nil {
					t.Fatal(err)
				}
				if rng.IntN(1+int(seed%5)) == 0 {
					awaitCommit()
				}
				if rng.IntN(4) == 0 {
					crash(n, d)
					n, d = h.mustStart(witness())
					if err := r.replay(n, 0, i+1); err != nil {
						t.Fatal(err)
					}
				}
				r.expectSame(n, i+1)
			}
			crash(n, d)
		})
	}
}

func TestAFailureOfAnyCallStopsTheNodeAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := randomRun(t, 1)
		for failIn := 1; ; failIn++ {
			h := newHost(t, r.log)
			n, d, err := h.start(witness(), failIn)
			for i := 0; i < len(r.log) && err == nil; i++ {
				if err = r.replay(n, i, i+1); i%3 == 0 {
					awaitCommit()
				}
			}
			if err = errors.Join(err, n.Err(), n.Close()); d.failIn > 0 && err == nil {
				return // every call has had its turn
			}
			if !errors.Is(err, syscall.EIO) || !strings.Contains(err.Error(), "database") {
				t.Fatalf("when call %d fails, the node says %v", failIn, err)
			}
			n, d = h.mustStart(witness())
			if err := r.replay(n, 0, len(r.log)); err != nil {
				t.Fatal(err)
			}
			r.expectSame(n, len(r.log))
			crash(n, d)
		}
	})
}

func keyed(names ...string) (records []wire.Record) {
	for _, name := range names {
		records = append(records, &wire.Direct{Command: wire.Command{Key: []byte(name), Body: []byte("cmd")}})
	}
	return records
}

func TestExpiredKeysLeaveTheDiskAFewAtATimeAndSpareANameThatIsUsedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 5000
		n, d := newHost(t, nil).mustStart(new(list))
		defer crash(n, d)
		roomy := settings
		roomy.KeyRetention, roomy.MaxKeys, roomy.MaxKeyBytes = time.Minute, 2*keys, 1<<30
		n.commit(&roomy)
		awaitCommit()
		idle, names := d.rowCount(), make([]string, keys)
		for i := range names {
			names[i] = fmt.Sprint(i)
		}
		n.commit(keyed(names...)...)
		awaitCommit()

		n.commitEntry(wire.Entry{Step: time.Hour, Records: []wire.Record{&wire.Tick{}}})
		last := keyed(names[keys-1])[0]
		if v := n.judge(last); v.Replayed || n.Progress().Keys != 1 {
			t.Fatalf("a key that had expired got %+v, and there are %d", v, n.Progress().Keys)
		}
		time.Sleep(150 * time.Millisecond)
		if synctest.Wait(); d.rowCount() < keys {
			t.Errorf("one commit has left only %d rows", d.rowCount())
		}
		awaitCommit()
		if v := n.judge(last); !v.Replayed || d.rowCount() != idle+2 {
			t.Errorf("the retry got %+v, and there are %d rows; want %d", v, d.rowCount(), idle+2)
		}
	})
}

func TestSnapshotWaitsForFormatTwoAndForRaftToReplayWhatTheDatabaseHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t, []*raft.Log{{Index: 1, Term: 1}, {Index: 2, Term: 1}})
		n, d := h.mustStart(new(list))
		defer crash(n, d)
		n.commit(&settings)
		if _, err := n.Snapshot(); err == nil || !strings.Contains(err.Error(), "format 2") || n.Err() != nil {
			t.Fatalf("in format 1, Snapshot returned %v, and the node says %v", err, n.Err())
		}
		n.commit(&wire.Versions{Format: 2})
		for index, fails := range map[uint64]bool{1: true, 2: false} {
			to, err := h.stores.Snapshots.Create(raft.SnapshotVersionMax, index, 1, raft.Configuration{}, 1, nil)
			if err != nil {
				t.Fatal(err)
			}
			view := n.view()
			if err := view.Persist(to); (err != nil) != fails {
				t.Errorf("the state of entry 2, as a snapshot of entry %d: %v", index, err)
			}
			view.Release()
		}
	})
}

// forgetful restores its list, and leaves its rows alone.
type forgetful struct{ *onDisk }

func (f forgetful) Restore(r io.Reader) error {
	rows := f.rows
	defer func() { f.rows = rows }()
	return f.onDisk.Restore(r)
}

func TestRestoreThatLeavesTheRowsAloneStopsTheNode(t *testing.T) {
	d := forgetful{&onDisk{list: new(list), rows: map[string][]byte{}, committed: new(content)}}
	n := &node{Machine: fsm.New(d, slog.New(slog.DiscardHandler)).(*replica.Machine), t: t, service: d.list}
	if err := n.ResumeAlone(); err != nil {
		t.Fatal(err)
	}
	n.commit(&settings, &wire.Versions{Format: 2})
	snapshot := n.save()
	n.expectStopped(n.tryLoad(snapshot), n.index, "has left its rows as they were")

	inMemory := newNode(t, new(list))
	inMemory.expectStopped(inMemory.tryLoad(snapshot), inMemory.index, "keeps its state on disk")
}

// Raft would write the view only after the Restore, which may wait for that view to be closed.
func TestViewThatIsNotBeingWrittenIsClosedBeforeARestore(t *testing.T) {
	n := newNode(t, new(list))
	snapshot, open := n.save(), new(closable)
	n.service.snapshot = func(*bytes.Reader) (io.WriterTo, error) { return open, nil }
	view := n.view()
	n.service.restore = func(io.Reader) error {
		if open.closes == 0 {
			return errors.New("a view is open")
		}
		return nil
	}
	n.load(snapshot)
	var to sink
	if err := view.Persist(&to); err == nil || !to.cancelled {
		t.Errorf("the view that was closed was written: %v", err)
	}
	if view.Release(); open.closes != 1 {
		t.Errorf("the view was closed %d times", open.closes)
	}
}

// ordered notes how often a row is put before the one that came last.
type ordered struct {
	*onDisk
	last      []byte
	backwards int
}

func (o *ordered) PutRow(key, value []byte) error {
	if bytes.Compare(key, o.last) < 0 {
		o.backwards++
	}
	o.last = key
	return o.onDisk.PutRow(key, value)
}

func (o *ordered) Restore(r io.Reader) error { return o.list.Restore(r) }

// Bolt takes quadratic time over a large transaction in any other order.
func TestKeysFromMemoryGoToDiskInTheOrderOfTheirRows(t *testing.T) {
	inMemory, roomy := newNode(t, new(list)), settings
	roomy.KeyRetention, roomy.MaxKeys, roomy.MaxKeyBytes = time.Minute, 1000, 1<<30
	inMemory.commit(&roomy)
	for _, i := range rand.Perm(roomy.MaxKeys) {
		inMemory.commit(keyed(fmt.Sprint(i))...)
	}
	d := &ordered{onDisk: &onDisk{list: new(list), rows: map[string][]byte{}, committed: new(content)}}
	n := &node{Machine: fsm.New(d, slog.New(slog.DiscardHandler)).(*replica.Machine), t: t, service: d.list}
	if err := n.ResumeAlone(); err != nil {
		t.Fatal(err)
	}
	if n.load(inMemory.save()); d.backwards > 10 || !bytes.Equal(n.library(), inMemory.library()) {
		t.Errorf("it has gone back %d times, and has %v", d.backwards, n.read())
	}
}
