package storage

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/wire"
)

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const storedEntries = 200

// soundBolt returns a file whose log spans many pages.
func soundBolt(t *testing.T) []byte {
	path := filepath.Join(t.TempDir(), BoltFile)
	store, err := openBolt(path)
	noError(t, err)
	var entries []*raft.Log
	for index := range uint64(storedEntries) {
		entries = append(entries, &raft.Log{Index: index + 1, Term: 1, Data: make([]byte, 100)})
	}
	noError(t, errors.Join(store.StoreLogs(entries), store.Close()))
	content, err := os.ReadFile(path)
	noError(t, err)
	return content
}

func TestDamagedBoltFileIsAnErrorAndNotACrash(t *testing.T) {
	t.Parallel()
	sound, page := soundBolt(t), os.Getpagesize()
	key := func(index uint64) []byte { return binary.BigEndian.AppendUint64(nil, index) }
	for name, damaged := range map[string][]byte{
		"cut within its first page": sound[:100],
		"cut after its first pages": sound[:3*page],
		"text":                      bytes.Repeat([]byte("not bolt"), len(sound)/8),
		"pages zeroed":              append(bytes.Clone(sound[:2*page]), make([]byte, len(sound)-2*page)...),
		"a key changed":             bytes.ReplaceAll(sound, append(key(130), 0x86), append(key(2), 0x86)),
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), BoltFile)
			noError(t, os.WriteFile(path, damaged, 0o600))
			if _, err := openBolt(path); err == nil || !strings.Contains(err.Error(), BoltFile+" is corrupt") {
				t.Fatalf("got the error %v", err)
			}

			// The failure has left no lock on the file.
			noError(t, os.WriteFile(path, sound, 0o600))
			store, err := openBolt(path)
			noError(t, err)
			noError(t, errors.Join(store.GetLog(storedEntries, new(raft.Log)), store.Close()))
		})
	}
}

func TestLostLogIsNoticedBesideAGivenStableStore(t *testing.T) {
	dir, given := t.TempDir(), Stores{Stable: raft.NewInmemStore()}
	d, err := Open(dir, given, hclog.NewNullLogger())
	noError(t, err)
	noError(t, errors.Join(d.Close(), os.Remove(filepath.Join(dir, BoltFile))))
	if _, err = Open(dir, given, hclog.NewNullLogger()); err == nil || !strings.Contains(err.Error(), BoltFile+" is gone") {
		t.Fatalf("got the error %v", err)
	}
}

type unwritableTerm struct{ *raft.InmemStore }

func (unwritableTerm) SetUint64([]byte, uint64) error { return syscall.ENOSPC }

func TestFailedTermCutsTheNodeOffAndFailsEveryLaterWrite(t *testing.T) {
	t.Parallel()
	store := unwritableTerm{raft.NewInmemStore()}
	disk, err := Open(t.TempDir(), Stores{Log: store, Stable: store}, hclog.NewNullLogger())
	noError(t, err)
	cuts := 0
	disk.OnFailure(func() { cuts++ })

	noError(t, disk.Stable.SetUint64([]byte("CurrentTerm"), 2)) // raft would panic at an error
	if cuts != 1 || !errors.Is(disk.Err(), syscall.ENOSPC) {
		t.Fatalf("the node was cut off %d times, with the error %v", cuts, disk.Err())
	}
	for _, err := range []error{disk.Log.StoreLog(&raft.Log{Index: 1}), disk.Log.DeleteRange(1, 1), disk.Stable.Set([]byte("k"), nil)} {
		if err == nil || !strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
			t.Errorf("a later write returned %v", err)
		}
	}
}

type trackingStore struct {
	*raft.InmemStore
	commit uint64
}

func (s *trackingStore) StageCommitIndex(index uint64) error { s.commit = index; return nil }
func (s *trackingStore) GetCommitIndex() (uint64, error)     { return s.commit, nil }

func TestLaterRaftSeesWhetherAGivenLogTracksCommits(t *testing.T) {
	t.Parallel()
	open := func(log raft.LogStore) (commitTracker, bool) {
		disk, err := Open(t.TempDir(), Stores{Log: log, Stable: raft.NewInmemStore()}, hclog.NewNullLogger())
		noError(t, err)
		tracker, tracks := disk.Log.(commitTracker)
		return tracker, tracks
	}
	if _, tracks := open(raft.NewInmemStore()); tracks {
		t.Error("a plain store is shown as one that tracks commits")
	}
	tracker, tracks := open(&trackingStore{InmemStore: raft.NewInmemStore()})
	if !tracks {
		t.Fatal("a store that tracks commits is shown as a plain one")
	}
	noError(t, tracker.StageCommitIndex(7))
	if index, err := tracker.GetCommitIndex(); index != 7 || err != nil {
		t.Errorf("got the index %d and the error %v", index, err)
	}
}

func FuzzIdentity(f *testing.F) {
	fresh, err := NewIdentity("n1")
	noError(f, err)
	full := fresh
	full.Stage, full.Admission, full.Successors = Member, Admission{2, 7}, map[string]uint64{"n2": 9}
	full.Cluster, full.Founders = fresh.Incarnation, []Founder{{"n1", "localhost:7000", fresh.Incarnation}}
	for _, seed := range []any{fresh, full, nil, map[string]any{"format": 2, "id": 1}, map[string]any{"format": 1, "stage": "x"}} {
		encoded, err := json.Marshal(seed)
		noError(f, err)
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		identity, err := decodeIdentity(stored)
		if err != nil {
			return
		}
		noError(t, wire.CheckFormat(uint64(identity.Format), wire.Layout))
		first, err := json.Marshal(identity)
		noError(t, err)
		again, err := decodeIdentity(first)
		noError(t, err)
		if second, _ := json.Marshal(again); !bytes.Equal(first, second) {
			t.Fatalf("%s is read as %s", first, second)
		}
	})
}
