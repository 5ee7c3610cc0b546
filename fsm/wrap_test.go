package fsm_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// diary is an inner FSM whose state is a line for all that it has been told.
type diary struct {
	text    string
	largest int // of the batches that it has had
}

func (d *diary) Apply(l *raft.Log) any {
	if string(l.Data) == "panic" {
		panic("told to")
	}
	d.text += fmt.Sprintf("%d:%s%s\n", l.Index, l.Data, l.Extensions)
	return bytes.Repeat([]byte{'x'}, len(d.text)%700)
}

func (d *diary) skip(index uint64) { d.text += fmt.Sprintf("%d skipped\n", index) }

func (d *diary) Snapshot() (raft.FSMSnapshot, error) { return diaryPage(d.text), nil }

func (d *diary) Restore(r io.ReadCloser) error {
	text, err := io.ReadAll(r)
	d.text = string(text)
	return err
}

type diaryPage string

func (p diaryPage) Persist(sink raft.SnapshotSink) error {
	_, err := io.WriteString(sink, string(p))
	return errors.Join(err, sink.Close())
}

func (diaryPage) Release() {}

type (
	batchingDiary struct{ *diary }
	storingDiary  struct{ *diary }
	fullDiary     struct{ batchingDiary }
)

func (d batchingDiary) ApplyBatch(logs []*raft.Log) (responses []any) {
	d.largest = max(d.largest, len(logs))
	for _, l := range logs {
		responses = append(responses, d.Apply(l))
	}
	return responses
}

func (d storingDiary) StoreConfiguration(index uint64, c raft.Configuration) {
	d.Apply(&raft.Log{Index: index, Data: []byte(c.Servers[0].ID)})
}

func (d fullDiary) StoreConfiguration(index uint64, c raft.Configuration) {
	storingDiary{d.diary}.StoreConfiguration(index, c)
}

func wrapQuietly(inner raft.FSM, opts ...fsm.WrapOption) raft.FSM {
	return fsm.Wrap(inner, append(opts, fsm.WithLogger(slog.New(slog.DiscardHandler)))...)
}

func markedLog(index uint64, cmd string, records ...wire.Record) *raft.Log {
	return &raft.Log{Index: index, Data: []byte(cmd), Extensions: harness.Entry(&wire.Entry{Step: time.Second, Records: records})}
}

func keyedRecord(key string) wire.Record {
	return &wire.Direct{Command: wire.Command{Key: []byte(key)}}
}

func keySettings(keys, keyBytes int) wire.Record {
	return &wire.Settings{MaxMessageBytes: 600, KeyRetention: 20 * time.Second, MaxKeys: keys, MaxKeyBytes: keyBytes}
}

// pageSink is a raft.SnapshotSink in memory.
type pageSink struct {
	bytes.Buffer
	raft.SnapshotSink
}

func (s *pageSink) Write(p []byte) (int, error) { return s.Buffer.Write(p) }
func (*pageSink) Close() error                  { return nil }

func persisted(t *testing.T, f raft.FSM) string {
	t.Helper()
	view, err := f.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	defer view.Release()
	var sink pageSink
	if err := view.Persist(&sink); err != nil {
		t.Fatal(err)
	}
	return sink.String()
}

func TestWrapperOffersJustTheInterfacesThatTheInnerFSMHas(t *testing.T) {
	d := new(diary)
	for _, inner := range []raft.FSM{d, batchingDiary{d}, storingDiary{d}, fullDiary{batchingDiary{d}}} {
		wrapped := wrapQuietly(inner)
		_, wantBatches := inner.(raft.BatchingFSM)
		_, wantStores := inner.(raft.ConfigurationStore)
		_, batches := wrapped.(raft.BatchingFSM)
		store, stores := wrapped.(raft.ConfigurationStore)
		if _, ours := replica.Of(wrapped); batches != wantBatches || stores != wantStores || !ours {
			t.Fatalf("around a %T: batches is %v, stores %v, and ours %v", inner, batches, stores, ours)
		}
		if d.text = ""; stores {
			if store.StoreConfiguration(7, raft.Configuration{Servers: []raft.Server{{ID: "n1"}}}); d.text != "7:n1\n" {
				t.Fatalf("a %T heard %q", inner, d.text)
			}
		}
	}
}

func TestPanicInStoreConfigurationStopsTheWrapperLikeAnyOther(t *testing.T) {
	d := new(diary)
	wrapped := wrapQuietly(storingDiary{d}).(raft.ConfigurationStore)
	wrapped.StoreConfiguration(1, raft.Configuration{Servers: []raft.Server{{ID: "panic"}}})
	wrapped.StoreConfiguration(2, raft.Configuration{Servers: []raft.Server{{ID: "n1"}}})
	err, _ := wrapped.Apply(&raft.Log{Index: 3}).(error)
	if _, snapshotErr := wrapped.Snapshot(); err == nil || !strings.Contains(err.Error(), "entry 1") || snapshotErr == nil || d.text != "" {
		t.Fatalf("got the errors %v and %v, and the FSM heard %q", err, snapshotErr, d.text)
	}
}

func TestInnerFSMSeesCommandsVerbatimAndOtherEntriesUntouched(t *testing.T) {
	d := new(diary)
	wrapped := wrapQuietly(d, fsm.WithSkipped(d.skip))
	logs := []*raft.Log{
		{Index: 1, Data: []byte("plain"), Extensions: []byte("+theirs")},
		markedLog(2, "", keySettings(9, 9999)),
		markedLog(3, "a", keyedRecord("k")),
		markedLog(4, "a", keyedRecord("k")),
		markedLog(5, "b", keyedRecord("k")),
	}
	for _, l := range logs {
		wrapped.Apply(l)
	}
	if want := "1:plain+theirs\n2 skipped\n3:a\n4 skipped\n5 skipped\n"; d.text != want {
		t.Fatalf("the FSM heard %q; want %q", d.text, want)
	}
	if logs[2].Extensions == nil {
		t.Fatal("the entry was changed, and raft may yet send it to a follower")
	}
}

// randomLog has plain and keyed commands, retries, reused keys and ticks, and
// limits so low that the table is often full.
func randomLog(random *rand.Rand) (logs []*raft.Log) {
	for index := uint64(1); index <= 200; index++ {
		key := strconv.Itoa(random.IntN(25))
		l := markedLog(index, key, keyedRecord(key))
		switch roll := random.IntN(20); {
		case index == 1 || roll == 0:
			l = markedLog(index, key, keySettings(2+random.IntN(20), 500+random.IntN(20_000)), keyedRecord(key))
		case roll == 1:
			l = markedLog(index, "", &wire.Tick{})
		case roll == 2:
			l = markedLog(index, "another", keyedRecord(key))
		case roll == 3:
			l = &raft.Log{Index: index, Data: []byte("plain")}
		}
		logs = append(logs, l)
	}
	return logs
}

func TestStateIsTheSameHoweverBatchesAreCut(t *testing.T) {
	largest := 0
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		logs := randomLog(random)
		single := new(diary)
		reference := wrapQuietly(single, fsm.WithSkipped(single.skip))
		var want []any
		for _, l := range logs {
			want = append(want, reference.Apply(l))
		}
		for _, size := range []int{1, 2 + random.IntN(10), len(logs)} {
			d := new(diary)
			wrapped := wrapQuietly(batchingDiary{d}, fsm.WithSkipped(d.skip)).(raft.BatchingFSM)
			var got []any
			for batch := range slices.Chunk(logs, size) {
				got = append(got, wrapped.ApplyBatch(batch)...)
			}
			if !reflect.DeepEqual(got, want) || persisted(t, wrapped) != persisted(t, reference) {
				t.Fatalf("seed %d: batches of %d give other responses, or another state", seed, size)
			}
			largest = max(largest, d.largest)
		}
	}
	if largest < 4 {
		t.Fatalf("the largest batch to reach the inner FSM had %d entries", largest)
	}
}

func TestInnerSnapshotIsWhatTheInnerFSMWrote(t *testing.T) {
	d := new(diary)
	wrapped := wrapQuietly(d)
	want := func(plain bool) (whole string) {
		t.Helper()
		whole = persisted(t, wrapped)
		r, err := fsm.InnerSnapshot(strings.NewReader(whole))
		if err != nil {
			t.Fatal(err)
		}
		inner, err := io.ReadAll(r)
		restored := new(diary)
		err = errors.Join(err, wrapQuietly(restored).Restore(io.NopCloser(strings.NewReader(whole))))
		if err != nil || string(inner) != d.text || restored.text != d.text || (whole == d.text) != plain {
			t.Fatalf("the FSM wrote %q; the snapshot is %q, its inner part %q, and the error %v", d.text, whole, inner, err)
		}
		return whole
	}
	want(true) // empty
	wrapped.Apply(&raft.Log{Index: 1})
	want(true) // shorter than the mark
	wrapped.Apply(markedLog(2, "a", keySettings(9, 9999), keyedRecord("k")))
	whole := want(false)

	for size := len(wire.SnapshotMagic); size < len(whole)-len(d.text); size++ {
		if _, err := fsm.InnerSnapshot(strings.NewReader(whole[:size])); err == nil {
			t.Fatalf("the first %d bytes pass for a whole snapshot", size)
		}
	}
}

func TestEntryThatWasOnItsWayDuringARestoreStopsNoWrapper(t *testing.T) {
	d := new(diary)
	wrapped := wrapQuietly(d)
	wrapped.Apply(markedLog(1, "", keySettings(9, 9999)))
	if err := wrapped.Restore(io.NopCloser(strings.NewReader("backup\n"))); err != nil {
		t.Fatal(err)
	}
	late := &wire.Entry{Table: 1, Records: []wire.Record{&wire.Tick{}}} // for the tables that are gone
	wrapped.Apply(&raft.Log{Index: 3, Extensions: harness.Entry(late)})
	if response := wrapped.Apply(markedLog(4, "a", keySettings(9, 9999), keyedRecord("k"))); d.text != "backup\n4:a\n" {
		t.Fatalf("the FSM has %q, and the response is %v", d.text, response)
	}
}

func TestKeyThatWasOnItsWayDuringARestoreIsRefusedForThatReason(t *testing.T) {
	d := new(diary)
	wrapped := wrapQuietly(d)
	wrapped.Apply(markedLog(1, "", keySettings(9, 9999)))
	if err := wrapped.Restore(io.NopCloser(strings.NewReader("backup\n"))); err != nil {
		t.Fatal(err)
	}
	machine, _ := replica.Of(wrapped)
	late := wrapped.Apply(markedLog(3, "a", keyedRecord("k"))).(*replica.Result)
	_, err := machine.Kind().Response(&late.Verdicts[0].Decision, true)
	if !errors.Is(err, raftonce.ErrNotApplied) || !errors.Is(err, raftonce.ErrRestored) || d.text != "backup\n" {
		t.Fatalf("the FSM has %q, and the error is %v", d.text, err)
	}
}

func TestEntriesThatOvertakeEachOtherPutNoClockAhead(t *testing.T) {
	wrapped := wrapQuietly(new(diary))
	machine, _ := replica.Of(wrapped)
	wall := time.Hour.Nanoseconds()
	for i, e := range []wire.Entry{
		{Wall: wall, Records: []wire.Record{keySettings(10, 1<<20), keyedRecord("stamped second")}},
		{Wall: wall, Step: time.Second},
	} {
		wrapped.Apply(&raft.Log{Index: uint64(i + 1), Extensions: harness.Entry(&e)})
	}
	if now := machine.Progress().Now; now != wall {
		t.Errorf("the log's time is %v ahead", time.Duration(now-wall))
	}
}

// careless returns a nil pointer, which as an error is not nil.
type careless struct{ *diary }

func (careless) Apply(*raft.Log) any { return (*fs.PathError)(nil) }

func TestANilPointerAsAResponseStopsNoWrapper(t *testing.T) {
	wrapped := wrapQuietly(careless{new(diary)})
	if err, failed := wrapped.Apply(markedLog(1, "", keySettings(10, 1<<20), keyedRecord("k"))).(error); failed {
		t.Fatal(err)
	}
}
