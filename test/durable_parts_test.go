package test

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/boltstate"
	"github.com/raftonce/raftonce/internal/harness"
)

func openDiskList(t testing.TB, path string) *boltstate.State {
	t.Helper()
	state, err := boltstate.Open(path, boltList{new(atomic.Int64)})
	must(t, err)
	t.Cleanup(func() { must(t, state.Close()) })
	return state
}

// moodySnapshots fails as many calls of Open as it is told to.
type moodySnapshots struct {
	raft.SnapshotStore
	failures atomic.Int64
}

func newMoodySnapshots(t testing.TB) *moodySnapshots {
	store, err := raft.NewFileSnapshotStore(t.TempDir(), 2, io.Discard)
	must(t, err)
	return &moodySnapshots{SnapshotStore: store}
}

func (s *moodySnapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	if s.failures.Add(-1) >= 0 {
		return nil, nil, errors.New("too many open files")
	}
	return s.SnapshotStore.Open(id)
}

// diskPair is a leader whose log has been cut at a stub, and whom a newcomer can join.
type diskPair struct {
	t      *testing.T
	leader *raftonce.Node
}

func startDiskLeader(t *testing.T, service raftonce.Service, snapshots raft.SnapshotStore) *diskPair {
	t.Helper()
	node, err := raftonce.Start(raftonce.Config{
		ID: "a", Addr: "127.0.0.1:0", Dir: t.TempDir(), Service: service, SnapshotStore: snapshots, Logger: quiet,
		TuneRaft: func(c *raft.Config) { c.TrailingLogs = 1 },
	})
	must(t, err)
	t.Cleanup(func() { _ = node.Close() })
	harness.WaitFor(t, "a leader", func() bool { return node.Ready() == nil })
	for _, cmd := range numbered("c", 5) {
		applyKeyed(t, node, cmd, cmd)
	}
	must(t, node.Raft().Snapshot().Error())
	return &diskPair{t, node}
}

func (p *diskPair) join(snapshots raft.SnapshotStore) *raftonce.Node {
	p.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(p.t, err)
	node, err := raftonce.Start(raftonce.Config{
		ID: "b", Dir: p.t.TempDir(), Listener: listener, SnapshotStore: snapshots, Logger: quiet,
		Peers:   map[string]string{"a": p.leader.Addr(), "b": listener.Addr().String()},
		Service: openDiskList(p.t, filepath.Join(p.t.TempDir(), "state.db")),
	})
	must(p.t, err)
	p.t.Cleanup(func() { _ = node.Close() })
	return node
}

// ownStores is the stores of a program whose raft has one member.
type ownStores struct {
	t         *testing.T
	conf      *raft.Config
	log       *raft.InmemStore
	snapshots raft.SnapshotStore
	said      townLog
}

var onlyMember = raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}}}

func newOwnStores(t *testing.T) *ownStores {
	s := &ownStores{t: t, conf: raft.DefaultConfig(), log: raft.NewInmemStore(), snapshots: newMoodySnapshots(t).SnapshotStore}
	s.conf.LocalID, s.conf.LogOutput = "a", io.Discard
	s.conf.HeartbeatTimeout, s.conf.ElectionTimeout, s.conf.LeaderLeaseTimeout = 50*time.Millisecond, 50*time.Millisecond, 50*time.Millisecond
	must(t, raft.BootstrapCluster(s.conf, s.log, s.log, s.snapshots, s.transport(), onlyMember))
	return s
}

func (s *ownStores) transport() raft.Transport {
	_, trans := raft.NewInmemTransport("a")
	return trans
}

func (s *ownStores) try(inner raft.FSM) (*raftonce.Node, error) {
	node, err := raftonce.NewRaft(s.conf, inner, s.log, s.log, s.snapshots, s.transport(), raftonce.AttachConfig{Logger: s.said.logger()})
	if err == nil {
		s.t.Cleanup(func() { _ = node.Close() })
		harness.WaitFor(s.t, "a leader", func() bool { return node.Raft().State() == raft.Leader || node.Err() != nil })
		err = cmp.Or(node.Err(), node.Enable(bounded(s.t)))
	}
	return node, err
}

func (s *ownStores) start(inner raft.FSM) *raftonce.Node {
	s.t.Helper()
	node, err := s.try(inner)
	must(s.t, err)
	return node
}

// tome is the contents of a database, and the JSON of its snapshots.
type tome struct {
	Items []string
	Rows  map[string][]byte `json:",omitempty"` // by the key in hex
}

func (n tome) clone() tome {
	rows := map[string][]byte{}
	maps.Copy(rows, n.Rows)
	return tome{slices.Clone(n.Items), rows}
}

func (n tome) Persist(sink raft.SnapshotSink) error {
	return errors.Join(json.NewEncoder(sink).Encode(n), sink.Close())
}

func (tome) Release() {}

// memoryFSM is a list that knows nothing of rows.
type memoryFSM struct {
	pause func() // before each command, unless it is nil

	mu   sync.Mutex
	open tome
}

func (f *memoryFSM) Apply(l *raft.Log) any {
	if f.pause != nil {
		f.pause()
	}
	return []byte(strconv.Itoa(f.add(string(l.Data))))
}

func (f *memoryFSM) add(item string) (count int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open.Items = append(f.open.Items, item)
	return len(f.open.Items)
}

func (f *memoryFSM) items() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.open.Items)
}

func (f *memoryFSM) Snapshot() (raft.FSMSnapshot, error) { return tome{Items: f.items()}, nil }

func (f *memoryFSM) Restore(r io.ReadCloser) error {
	var read tome
	err := json.NewDecoder(r).Decode(&read)
	if err == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.open = read.clone()
	}
	return err
}

// diskFSM is the next release of memoryFSM, a Durable. What it has committed outlasts it.
type diskFSM struct {
	memoryFSM
	disk        *tome
	forgetsRows bool // in its snapshots
}

func openDiskFSM(disk *tome) *diskFSM {
	return &diskFSM{memoryFSM: memoryFSM{open: disk.clone()}, disk: disk}
}

func (f *diskFSM) Snapshot() (raft.FSMSnapshot, error) {
	if f.forgetsRows {
		return f.memoryFSM.Snapshot()
	}
	return f.open.clone(), nil
}

func (f *diskFSM) Restore(r io.ReadCloser) error {
	if err := f.memoryFSM.Restore(r); err != nil {
		return err
	}
	return f.Commit()
}

func (f *diskFSM) GetRow(key []byte) ([]byte, error) {
	return f.open.Rows[hex.EncodeToString(key)], nil
}

func (f *diskFSM) PutRow(key, value []byte) error {
	if f.open.Rows[hex.EncodeToString(key)] = value; value == nil {
		delete(f.open.Rows, hex.EncodeToString(key))
	}
	return nil
}

func (f *diskFSM) ScanRows(from []byte, each func(key, value []byte) bool) error {
	for _, name := range slices.Sorted(maps.Keys(f.open.Rows)) {
		if key, _ := hex.DecodeString(name); bytes.Compare(key, from) >= 0 && !each(key, f.open.Rows[name]) {
			break
		}
	}
	return nil
}

func (f *diskFSM) Commit() error {
	*f.disk = f.open.clone()
	return nil
}
