package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wal"
	"github.com/raftonce/raftonce/internal/wire"
)

// usedDir returns the directory of node "a", with two snapshots and a log after them.
func usedDir(t *testing.T) string {
	dir := t.TempDir()
	use(t, raftonce.Config{Dir: dir})
	return dir
}

// usedBoltDir is the same with the log still in Bolt, as the first release leaves it.
func usedBoltDir(t *testing.T) string {
	dir := t.TempDir()
	editBolt(t, dir, func(s *raftboltdb.BoltStore) error {
		use(t, raftonce.Config{Dir: dir, LogStore: s, StableStore: s})
		return nil
	})
	must(t, os.WriteFile(filepath.Join(dir, storage.MarkFile), nil, 0o600))
	return dir
}

func use(t *testing.T, cfg raftonce.Config) {
	cfg.ID, cfg.Service = "a", newList()
	node := startAlone(t, cfg)
	client := dial(t, node.Addr())
	for _, cmd := range []string{"1", "2"} {
		submit(t, client, cmd, cmd)
		must(t, node.Raft().Snapshot().Error())
	}
	submit(t, client, "3", "3")
	must(t, errors.Join(client.Close(), node.Close()))
}

func copyOfDir(t *testing.T, dir string) string {
	t.Helper()
	copied := t.TempDir()
	must(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

func newestSnapshot(t *testing.T, dir string) (raft.SnapshotStore, *raft.SnapshotMeta) {
	t.Helper()
	store, err := raft.NewFileSnapshotStore(dir, 2, t.Output())
	must(t, err)
	all, err := store.List()
	must(t, err)
	return store, all[0]
}

func editFile(t *testing.T, path string, edit func([]byte) []byte) {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, edit(content), 0o600))
}

func editBolt(t *testing.T, dir string, edit func(*raftboltdb.BoltStore) error) {
	t.Helper()
	store, err := raftboltdb.NewBoltStore(filepath.Join(dir, "raft.db"))
	must(t, err)
	must(t, errors.Join(edit(store), store.Close()))
}

func editEntry(t *testing.T, dir string, index uint64, edit func(*raft.Log)) {
	t.Helper()
	editBolt(t, dir, func(s *raftboltdb.BoltStore) error {
		var entry raft.Log
		must(t, s.GetLog(index, &entry))
		edit(&entry)
		return s.StoreLog(&entry)
	})
}

func TestDirectoryThatIsSomeoneElsesIsRefusedByName(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	owner := startAlone(t, raftonce.Config{ID: "owner", Dir: dir, Service: newList()})
	wantRefusal(t, func(c *raftonce.Config) { c.Dir = dir }, strconv.Quote(dir), "in use", "stop that one")
	submit(t, dial(t, owner.Addr()), "a", "1")

	dir = usedDir(t)
	wantRefusal(t, func(c *raftonce.Config) { c.ID, c.Dir = "b", dir }, strconv.Quote(dir), `belongs to node "a"`, "empty directory")
	submit(t, dial(t, startAlone(t, raftonce.Config{ID: "a", Dir: dir, Service: newList()}).Addr()), "4", "4")
}

func TestDamagedDirectoryIsRefusedWithTheCauseAndTheWayOut(t *testing.T) {
	t.Parallel()
	sound := usedBoltDir(t)
	_, newest := newestSnapshot(t, sound)
	snapshot := filepath.Join("snapshots", newest.ID)
	state, meta := filepath.Join(snapshot, "state.bin"), filepath.Join(snapshot, "meta.json")

	type damage func(t *testing.T, dir string)
	edit := func(file string, change func([]byte) []byte) damage {
		return func(t *testing.T, dir string) { editFile(t, filepath.Join(dir, file), change) }
	}
	remove := func(file string) damage {
		return func(t *testing.T, dir string) { must(t, os.RemoveAll(filepath.Join(dir, file))) }
	}
	bolt := func(change func(*raftboltdb.BoltStore) error) damage {
		return func(t *testing.T, dir string) { editBolt(t, dir, change) }
	}
	entry := func(change func(*raft.Log)) damage {
		return func(t *testing.T, dir string) { editEntry(t, dir, newest.Index+1, change) }
	}
	halve := func(b []byte) []byte { return b[:len(b)/2] }
	flip := func(b []byte) []byte { return append(b[:len(b)-1], ^b[len(b)-1]) }
	raiseIndex := func(b []byte) []byte { return bytes.Replace(b, []byte(`"Index":`), []byte(`"Index":1`), 1) }

	for name, c := range map[string]struct {
		damage damage
		cause  string
	}{
		"state changed":      {edit(state, flip), newest.ID},
		"state cut off":      {edit(state, halve), newest.ID},
		"state deleted":      {remove(state), newest.ID},
		"meta cut off":       {edit(meta, halve), newest.ID},
		"meta changed":       {edit(meta, raiseIndex), newest.ID},
		"meta deleted":       {remove(meta), newest.ID},
		"raft.db deleted":    {remove("raft.db"), "raft.db is gone"},
		"raft.db emptied":    {edit("raft.db", func([]byte) []byte { return nil }), "raft.db is corrupt"},
		"identity deleted":   {bolt(func(s *raftboltdb.BoltStore) error { return s.Set([]byte("raftonce.identity"), nil) }), "no record of whose"},
		"raft.db cut off":    {edit("raft.db", func(b []byte) []byte { return b[:2*os.Getpagesize()] }), "raft.db is corrupt"},
		"identity damaged":   {bolt(func(s *raftboltdb.BoltStore) error { return s.Set([]byte("raftonce.identity"), []byte("{")) }), "identity is corrupt"},
		"command changed":    {entry(func(l *raft.Log) { l.Data[len(l.Data)-5]++ }), "checksum mismatch"},
		"magic changed":      {entry(func(l *raft.Log) { l.Data[0]++ }), "checksum mismatch"},
		"type changed":       {entry(func(l *raft.Log) { l.Type = raft.LogNoop }), "log is corrupt"},
		"log after snapshot": {bolt(func(s *raftboltdb.BoltStore) error { return s.DeleteRange(1, newest.Index+1) }), "log is incomplete"},
		"snapshots deleted": {func(t *testing.T, dir string) {
			bolt(func(s *raftboltdb.BoltStore) error { return s.DeleteRange(1, newest.Index) })(t, dir)
			remove("snapshots")(t, dir)
		}, "log is incomplete"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := copyOfDir(t, sound)
			c.damage(t, dir)
			for range 2 { // a refusal must not make the directory look sound
				wantRefusal(t, func(c *raftonce.Config) { c.Dir = dir }, strconv.Quote(dir), c.cause, storage.WayOut)
			}
		})
	}
}

func TestDamagedSegmentsAreRefusedByNameWithTheWayOut(t *testing.T) {
	t.Parallel()
	sound, first := usedDir(t), filepath.Join(storage.LogDir, "0000000000000001.wal")
	identity := func(change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, dir string) {
			editBolt(t, dir, func(s *raftboltdb.BoltStore) error {
				stored, err := s.Get([]byte(storage.IdentityKey))
				return errors.Join(err, s.Set([]byte(storage.IdentityKey), change(stored)))
			})
		}
	}
	segment := func(change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, dir string) { editFile(t, filepath.Join(dir, first), change) }
	}
	for name, c := range map[string]struct {
		damage func(t *testing.T, dir string)
		cause  string
	}{
		"last entry changed": {segment(func(b []byte) []byte { b[bytes.LastIndex(b, []byte("\xc1once"))+6]++; return b }), first},
		"cut off":            {segment(func(b []byte) []byte { return b[:4096] }), first},
		"zeroed":             {segment(func(b []byte) []byte { return make([]byte, len(b)) }), first},
		"all deleted":        {func(t *testing.T, dir string) { must(t, os.RemoveAll(filepath.Join(dir, storage.LogDir))) }, "has no segments"},
		"identity deleted":   {identity(func([]byte) []byte { return nil }), "nothing says that they are this node's"},
		"identity changed":   {identity(func(b []byte) []byte { return bytes.Replace(b, []byte("127.0"), []byte("127.1"), 1) }), "checksum is wrong"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := copyOfDir(t, sound)
			c.damage(t, dir)
			for range 2 {
				wantRefusal(t, func(c *raftonce.Config) { c.Dir = dir }, c.cause, storage.WayOut)
			}
		})
	}
	wantRefusal(t, func(c *raftonce.Config) { c.Dir, c.LogStore = sound, raft.NewInmemStore() }, "Config.LogStore is set")
}

func TestLogInBoltMovesToSegmentsAndBoltEmptiesInTime(t *testing.T) {
	t.Parallel()
	dir := usedBoltDir(t)
	node := startAlone(t, raftonce.Config{ID: "a", Dir: dir, Service: newList()})
	client, next := dial(t, node.Addr()), 4
	add := func() {
		submit(t, client, "more", strconv.Itoa(next))
		next++
	}
	harness.WaitFor(t, "an entry in a segment", func() bool {
		add()
		found, err := wal.Read(wal.SystemDir(filepath.Join(dir, storage.LogDir)))
		return err == nil && found.HasEntries()
	})
	must(t, errors.Join(client.Close(), node.Close()))

	// With part of the log in each place, and then with all of it in segments.
	for range 2 {
		node = startAlone(t, raftonce.Config{ID: "a", Dir: dir, Service: newList()})
		client = dial(t, node.Addr())
		add()
		config := node.Raft().ReloadableConfig()
		config.TrailingLogs = 1
		must(t, node.Raft().ReloadConfig(config))
		must(t, errors.Join(node.Raft().Snapshot().Error(), client.Close(), node.Close()))
	}
	editBolt(t, dir, func(s *raftboltdb.BoltStore) error {
		last, err := s.LastIndex()
		if last != 0 {
			t.Errorf("Bolt still has entry %d", last)
		}
		return err
	})
}

func TestLogFileThatIsLostBeforeTheFirstSnapshotStartsNoNewCluster(t *testing.T) {
	t.Parallel()
	sound := t.TempDir()
	node := startAlone(t, raftonce.Config{ID: "a", Dir: sound, Service: newList()})
	_, err := node.Apply(bounded(t), []byte("acked"))
	must(t, errors.Join(err, node.Close()))
	for name, lose := range map[string]func(path string) error{
		"deleted": os.Remove,
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"emptied, in a directory of the first release": func(path string) error {
			return errors.Join(os.Truncate(path, 0), os.RemoveAll(filepath.Join(filepath.Dir(path), "raftonce.txt")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := copyOfDir(t, sound)
			must(t, lose(filepath.Join(dir, "raft.db")))
			for range 2 {
				wantRefusal(t, func(c *raftonce.Config) { c.Dir = dir }, "raft.db is", storage.WayOut)
			}
		})
	}
}

// unreadable is a service that cannot read its own snapshot.
type unreadable struct{ *list }

func (unreadable) Restore(io.Reader) error { return errors.New("an unknown field") }

// unreadableLog fails as a store does that has run out of descriptors.
type unreadableLog struct{ *raft.InmemStore }

func (unreadableLog) GetLog(uint64, *raft.Log) error { return syscall.EMFILE }

func TestSoundDirectoryIsNeverToBeGivenUp(t *testing.T) {
	t.Parallel()
	dir, store := t.TempDir(), raft.NewInmemStore()
	sound := raftonce.Config{ID: "a", Addr: "127.0.0.1:0", Dir: dir, Service: newList(), ServiceVersion: 2, LogStore: store, Logger: quiet}
	node := startAlone(t, sound)
	_, err := node.Apply(bounded(t), []byte("acked"))
	must(t, errors.Join(err, node.Raft().Snapshot().Error(), node.Close()))

	for cause, spoil := range map[string]func(*raftonce.Config){
		"service version 2":    func(c *raftonce.Config) { c.ServiceVersion = 1 },
		"an unknown field":     func(c *raftonce.Config) { c.Service = unreadable{newList()} },
		"this group has 2":     func(c *raftonce.Config) { c.Service = raftonce.Group(newList(), newList()) },
		syscall.EMFILE.Error(): func(c *raftonce.Config) { c.LogStore = unreadableLog{store} },
	} {
		cfg := sound
		spoil(&cfg)
		node, err := raftonce.Start(cfg)
		if err == nil {
			_ = node.Close()
		}
		if !mentions(err, cause) || mentions(err, "empty") {
			t.Errorf("for %q, got the error %v", cause, err)
		}
	}
	sound.Service = newList()
	submit(t, dial(t, startAlone(t, sound).Addr()), "more", "2")
}

func TestDamagedEntryUnderTheSnapshotIsDroppedAndNeverSent(t *testing.T) {
	t.Parallel()
	dir := usedBoltDir(t)
	_, newest := newestSnapshot(t, dir)
	editEntry(t, dir, newest.Index-1, func(l *raft.Log) { l.Data[len(l.Data)-5]++ })

	node := startAlone(t, raftonce.Config{ID: "a", Dir: dir, Service: newList()})
	client := dial(t, node.Addr())
	submit(t, client, "4", "4")
	must(t, errors.Join(client.Close(), node.Close()))
	editBolt(t, dir, func(s *raftboltdb.BoltStore) error {
		first, err := s.FirstIndex()
		if first != newest.Index {
			t.Errorf("the log starts at entry %d; want %d", first, newest.Index)
		}
		return err
	})
}

func TestLaterFormatAsksForALaterReleaseAndNotForAnEmptyDirectory(t *testing.T) {
	t.Parallel()
	sound := usedBoltDir(t)
	for name, write := range map[string]func(t *testing.T, dir string){
		"identity": func(t *testing.T, dir string) {
			editBolt(t, dir, func(s *raftboltdb.BoltStore) error {
				return s.Set([]byte("raftonce.identity"), []byte(`{"id":["a"],"format":99}`))
			})
		},
		"snapshot": func(t *testing.T, dir string) {
			store, meta := newestSnapshot(t, dir)
			_, transport := raft.NewInmemTransport("")
			sink, err := store.Create(meta.Version, meta.Index+1, meta.Term, meta.Configuration, meta.ConfigurationIndex, transport)
			must(t, err)
			_, err = sink.Write(append([]byte(wire.SnapshotMagic), 99))
			must(t, errors.Join(err, sink.Close()))
		},
		"entry": func(t *testing.T, dir string) {
			_, meta := newestSnapshot(t, dir)
			editBolt(t, dir, func(s *raftboltdb.BoltStore) error {
				return s.StoreLog(&raft.Log{Index: meta.Index + 1, Term: meta.Term, Data: []byte("\xc1once\x63\x20\xeb\x33\xc7")})
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := copyOfDir(t, sound)
			write(t, dir)
			node, err := raftonce.Start(raftonce.Config{ID: "a", Addr: "127.0.0.1:0", Dir: dir, Service: newList(), Logger: quiet})
			if err == nil {
				defer func() { _ = node.Close() }()
				harness.Receive(t, "the node to stop", node.Done())
				err = node.Err()
			}
			wantMention(t, err, "unknown format version 99", "a later one")
			if strings.Contains(err.Error(), storage.WayOut) {
				t.Errorf("the error %q advises emptying a sound directory", err)
			}
		})
	}
}

// fillableStore is a log store and a stable store, either of which can fill up.
type fillableStore struct {
	*raft.InmemStore
	logFull, stableFull atomic.Bool
}

func (s *fillableStore) StoreLogs(entries []*raft.Log) error {
	if s.logFull.Load() {
		return syscall.ENOSPC
	}
	return s.InmemStore.StoreLogs(entries)
}

func (s *fillableStore) Set(key, value []byte) error {
	if s.stableFull.Load() {
		return syscall.ENOSPC
	}
	return s.InmemStore.Set(key, value)
}

func (s *fillableStore) SetUint64(key []byte, value uint64) error {
	if s.stableFull.Load() {
		return syscall.ENOSPC
	}
	return s.InmemStore.SetUint64(key, value)
}

func (s *fillableStore) config(dir string, service raftonce.Service) raftonce.Config {
	return raftonce.Config{ID: "a", Addr: "127.0.0.1:0", Dir: dir, Service: service, LogStore: s, StableStore: s, Logger: quiet}
}

func wantDiskFull(t *testing.T, err error, dir string) {
	t.Helper()
	wantCause(t, err, syscall.ENOSPC)
	wantMention(t, err, strconv.Quote(dir), "free some space")
}

func TestGivenStoresHoldEverythingAndTheDirectoryNothing(t *testing.T) {
	t.Parallel()
	dir, store, snapshots := t.TempDir(), &fillableStore{InmemStore: raft.NewInmemStore()}, raft.NewInmemSnapshotStore()
	for run := range 2 {
		cfg := store.config(dir, newList())
		cfg.SnapshotStore = snapshots
		node := startAlone(t, cfg)
		client := dial(t, node.Addr())
		submit(t, client, "in the snapshot", fmt.Sprint(2*run+1))
		// The second run has another port, which raft may be busy recording.
		harness.WaitFor(t, "a snapshot", func() bool { return node.Raft().Snapshot().Error() == nil })
		submit(t, client, "in the log", fmt.Sprint(2*run+2))
		must(t, errors.Join(client.Close(), node.Close()))
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
		t.Fatalf("the directory has %v, with the error %v", files, err)
	}
}

func TestFullLogStopsTheNodeAndLosesNoAckedCommand(t *testing.T) {
	t.Parallel()
	dir, store := t.TempDir(), &fillableStore{InmemStore: raft.NewInmemStore()}
	node := startAlone(t, store.config(dir, newList()))
	var addr atomic.Value
	addr.Store(node.Addr())
	client := dialWith(t, raftonce.ClientConfig{Addrs: []string{node.Addr()}, Dial: dialCurrent(&addr)})
	submit(t, client, "acked", "1")

	store.logFull.Store(true)
	pending := accept(t, client, "unlucky")
	harness.Receive(t, "the node to stop", node.Done())
	wantDiskFull(t, node.Err(), dir)
	if isClosed(pending.Done()) {
		t.Fatal("a command that is on no disk was settled")
	}

	store.logFull.Store(false)
	service := newList()
	addr.Store(startAlone(t, store.config(dir, service)).Addr())
	wantReply(t, pending, "2")
	wantItems(t, service, "acked", "unlucky")
	must(t, client.Close())
}

// Raft by itself panics when it cannot store its term.
func TestFullStableStoreIsAnErrorAndNoPanic(t *testing.T) {
	t.Parallel()
	dir, store := t.TempDir(), &fillableStore{InmemStore: raft.NewInmemStore()}
	for run := range 2 { // a new node, and then a member
		store.stableFull.Store(true)
		node, err := raftonce.Start(store.config(dir, newList()))
		if err == nil {
			harness.Receive(t, "the node to stop", node.Done())
			err = node.Err()
		}
		wantDiskFull(t, err, dir)

		store.stableFull.Store(false)
		node = startAlone(t, store.config(dir, newList()))
		client := dial(t, node.Addr())
		submit(t, client, "acked", fmt.Sprint(run+1))
		must(t, errors.Join(client.Close(), node.Close()))
	}
}

// dialCurrent follows a node that gets another port with each start.
func dialCurrent(addr *atomic.Value) func(context.Context, string) (net.Conn, error) {
	return func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", addr.Load().(string))
	}
}
