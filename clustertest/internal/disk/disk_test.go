package disk

import (
	"errors"
	"testing"

	"github.com/hashicorp/raft"
)

func mount(d *Disk, crashes *[]Store) *Mount {
	return d.Mount(Options{Monotonic: true, Delay: func(Store) {}, Sprung: func(_ Harm, before Store) { *crashes = append(*crashes, before) }})
}

func snapshotAt(m *Mount, index uint64) error {
	sink, err := m.Create(raft.SnapshotVersionMax, index, 1, raft.Configuration{}, 0, nil)
	if err != nil {
		return err
	}
	return sink.Close()
}

func TestATrapKeepsTheWritesBeforeItAndLosesAllOthers(t *testing.T) {
	var crashes []Store
	d := New()
	dying := mount(d, &crashes)
	d.Set(Trap{Store: Stable, Write: 2, Harm: Crash})
	err := errors.Join(dying.SetUint64([]byte("term"), 7), dying.StoreLog(&raft.Log{Index: 1, Term: 1}),
		dying.Set([]byte("candidate"), []byte("n2")), dying.StoreLog(&raft.Log{Index: 2, Term: 1}), snapshotAt(dying, 2))
	if err != nil || len(crashes) != 1 || crashes[0] != Stable {
		t.Fatalf("got the crashes %q, and %v", crashes, err)
	}

	next := mount(d, &crashes)
	term, _ := next.GetUint64([]byte("term"))
	_, noCandidate := next.Get([]byte("candidate"))
	if last, _ := next.LastIndex(); term != 7 || noCandidate == nil || last != 1 {
		t.Errorf("the next life has term %d, entry %d, and %v for the candidate", term, last, noCandidate)
	}
}

func TestACopyGoesItsOwnWay(t *testing.T) {
	d := New()
	own := mount(d, nil)
	first := own.StoreLog(&raft.Log{Index: 1, Term: 1})
	twin := d.Copy()
	err := errors.Join(first, own.StoreLog(&raft.Log{Index: 2, Term: 1}))
	ours, _ := own.LastIndex()
	if theirs, _ := mount(twin, nil).LastIndex(); err != nil || ours != 2 || theirs != 1 {
		t.Errorf("the disk ends at %d and its copy at %d: %v", ours, theirs, err)
	}
}

func TestAMonotonicLogTakesAGapOnlyWhenItIsEmpty(t *testing.T) {
	m := mount(New(), nil)
	if err := m.StoreLog(&raft.Log{Index: 5}); err != nil {
		t.Fatal(err)
	}
	if m.StoreLog(&raft.Log{Index: 7}) == nil {
		t.Error("entry 7 followed entry 5")
	}
	if err := errors.Join(m.DeleteRange(5, 5), m.StoreLog(&raft.Log{Index: 7})); err != nil {
		t.Error(err)
	}
}

func TestTheNewestSnapshotIsListedFirstWhicheverEndedLast(t *testing.T) {
	m := mount(New(), nil)
	err := errors.Join(snapshotAt(m, 3), snapshotAt(m, 9), snapshotAt(m, 5))
	if all, _ := m.List(); err != nil || len(all) != 2 || all[0].Index != 9 || all[1].Index != 5 || m.Handles() != 0 {
		t.Errorf("got %v with %d handles: %v", all, m.Handles(), err)
	}
}
