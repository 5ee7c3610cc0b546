package test

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/storage"
)

var oldestSegment = filepath.Join(storage.LogDir, "0000000000000001.wal")

func TestLostOldestSegmentIsRefused(t *testing.T) {
	t.Parallel()
	dir := usedDir(t) // its third command is in no snapshot
	must(t, os.Remove(filepath.Join(dir, oldestSegment)))
	wantRefusal(t, func(c *raftonce.Config) { c.Dir = dir }, oldestSegment, storage.WayOut)
}

func TestSegmentsOfAnotherClusterAreRefused(t *testing.T) {
	t.Parallel()
	dir, other := usedDir(t), usedDir(t)
	must(t, os.RemoveAll(filepath.Join(dir, storage.LogDir)))
	must(t, os.Rename(filepath.Join(other, storage.LogDir), filepath.Join(dir, storage.LogDir)))
	wantRefusal(t, func(c *raftonce.Config) { c.Dir = dir }, storage.WayOut)
}

func TestDamagedEntryInASegmentUnderTheSnapshotIsDropped(t *testing.T) {
	t.Parallel()
	dir := usedDir(t)
	editFile(t, filepath.Join(dir, oldestSegment), func(b []byte) []byte { b[bytes.Index(b, []byte("\xc1once"))+6]++; return b })
	if err := raftonce.Recover(raftonce.Config{ID: "a", Dir: copyOfDir(t, dir), Logger: quiet}, nil); err != nil {
		t.Error(err)
	}
	submit(t, dial(t, startAlone(t, raftonce.Config{ID: "a", Dir: dir, Service: newList()}).Addr()), "4", "4")
}

func segmentsIn(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	paths, err := filepath.Glob(filepath.Join(dir, storage.LogDir, "*"))
	must(t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(t, err)
		all[filepath.Base(path)] = string(content)
	}
	return all
}

func TestRecoveryThatIsCalledOffAndRestoreThatIsRefusedLeaveTheSegmentsAlone(t *testing.T) {
	t.Parallel()
	saved := takeBackup(t, startAlone(t, raftonce.Config{Service: newList()}))
	for name, try := range map[string]func(raftonce.Config) error{
		"recover": func(cfg raftonce.Config) error {
			return raftonce.Recover(cfg, func(raftonce.Recovery) error { return errors.New("called off") })
		},
		"restore": func(cfg raftonce.Config) error { return raftonce.Restore(cfg, bytes.NewReader(saved), nil) },
	} {
		dir := usedDir(t)
		before := segmentsIn(t, dir)
		err := try(raftonce.Config{ID: "a", Addr: "127.0.0.1:1", Dir: dir, Logger: quiet})
		if after := segmentsIn(t, dir); err == nil || !maps.Equal(before, after) {
			t.Errorf("%s has changed the segments, with the error %v", name, err)
		}
	}
}

// The first release's directory had these three, so a script may empty it by their names.
func TestRestoreBesideOldSegmentsSaysThatTheDirectoryIsNotEmptyAndLeavesNothing(t *testing.T) {
	t.Parallel()
	dir := usedDir(t)
	for _, name := range []string{storage.BoltFile, storage.MarkFile, storage.SnapshotDir} {
		must(t, os.RemoveAll(filepath.Join(dir, name)))
	}
	err := raftonce.Restore(raftonce.Config{ID: "a", Addr: "127.0.0.1:1", Dir: dir, Logger: quiet}, bytes.NewReader(takeBackup(t, startAlone(t, raftonce.Config{Service: newList()}))), nil)
	left, listErr := os.ReadDir(dir)
	must(t, listErr)
	if err == nil || !strings.Contains(err.Error(), "not empty") || len(left) != 1 {
		t.Errorf("the error is %v, and the directory has %v", err, left)
	}
}

func TestPeekFindsTheSegmentsOfANodeWhoseIdentityIsElsewhere(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	use(t, raftonce.Config{Dir: dir, StableStore: raft.NewInmemStore()})
	disk, damage, err := storage.Peek(dir)
	must(t, err)
	defer func() { _ = disk.Close() }()
	if last, _ := disk.Log.LastIndex(); last == 0 && damage == nil {
		t.Error("the log seems to be empty, and sound")
	}
}

// The log before its damage is all that is left of those commands, if the snapshot is damaged too.
func TestStartThatIsRefusedForItsSnapshotGivesUpNothingOfTheLog(t *testing.T) {
	t.Parallel()
	dir := usedDir(t)
	editFile(t, filepath.Join(dir, oldestSegment), func(b []byte) []byte { b[bytes.Index(b, []byte("\xc1once"))+6]++; return b })
	states, err := filepath.Glob(filepath.Join(dir, storage.SnapshotDir, "*", "state.bin"))
	must(t, err)
	editFile(t, states[len(states)-1], func(b []byte) []byte { b[len(b)/2]++; return b })
	peek := func() (first uint64, damaged bool) {
		disk, damage, err := storage.Peek(dir)
		must(t, err)
		first, err = disk.Log.FirstIndex()
		must(t, errors.Join(err, disk.Close()))
		return first, damage != nil
	}
	before, _ := peek()
	wantRefusal(t, func(c *raftonce.Config) { c.Dir = dir }, storage.WayOut)
	if after, damaged := peek(); after != before || !damaged {
		t.Errorf("the log started at entry %d and now starts at %d; damage is shown: %t", before, after, damaged)
	}
}

func TestPeekNoticesTheSegmentsOfAnotherCluster(t *testing.T) {
	t.Parallel()
	dir, other := usedDir(t), usedDir(t)
	must(t, os.RemoveAll(filepath.Join(dir, storage.LogDir)))
	must(t, os.Rename(filepath.Join(other, storage.LogDir), filepath.Join(dir, storage.LogDir)))
	disk, damage, err := storage.Peek(dir)
	if err == nil {
		must(t, disk.Close())
	}
	if err == nil && damage == nil {
		t.Error("a directory that Start refuses is shown as sound")
	}
}
