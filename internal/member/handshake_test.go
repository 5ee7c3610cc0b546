package member

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// newOthers returns the part of node "a" that shakes hands. Its raft lists a, b and c, and
// reaches nobody. So does its dialer.
func newOthers(t *testing.T, stage storage.Stage) *others {
	stores := storage.Stores{Log: raft.NewInmemStore(), Stable: raft.NewInmemStore(), Snapshots: raft.NewInmemSnapshotStore()}
	disk, err := storage.Open(t.TempDir(), stores, hclog.NewNullLogger())
	if err != nil {
		t.Fatal(err)
	}
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = "a", hclog.NewNullLogger()
	_, transport := raft.NewInmemTransport("a:1")
	r, err := raft.NewRaft(config, new(raft.MockFSM), disk.Log, disk.Stable, disk.Snapshots, transport)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Shutdown().Error() })
	members := raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a:1"}, {ID: "b", Address: "b:1"}, {ID: "c", Address: "c:1"}}}
	if err := disk.Bootstrap(t.Context(), r, members); err != nil {
		t.Fatal(err)
	}

	nobody := func(context.Context, string) (net.Conn, error) { return nil, errors.New("nobody is there") }
	cfg := &Config{ID: "a", Peers: map[string]string{"a": "a:1"}, ServiceVersion: 5, Disk: disk, Dialer: tcp.Dialer{Connect: nobody}}
	identity := storage.Identity{Format: wire.Layout, ID: "a", Stage: stage, Lineage: lineageOf(1)}
	self := &Self{cfg: cfg, saving: make(chan struct{}, 1), identity: identity}
	roster := &Roster{cfg: cfg, raft: r, latest: new(latest), news: queue.NewBell(), heard: map[string]wire.Hello{}}
	return &others{cfg: cfg, self: self, roster: roster, admissions: &admissions{self: self, roster: roster}}
}

func helloOf(id, addr string, admission uint64) wire.Hello {
	return wire.Hello{ID: id, Addr: addr, Cluster: [16]byte{1}, Admission: admission, Format: wire.Format, ServiceVersion: 7}
}

func wantMeeting(t *testing.T, o *others, theirs wire.Hello, refusal string) {
	t.Helper()
	if err := o.meet(t.Context(), theirs); (err == nil) != (refusal == "") || (err != nil && !strings.Contains(err.Error(), refusal)) {
		t.Errorf("meeting %+v gave the error %v; want %q", theirs, err, refusal)
	}
}

func TestOnlyMembersOfOneClusterSpeakRaft(t *testing.T) {
	wantMeeting(t, newOthers(t, storage.Joining), helloOf("b", "b:1", 0), `"a" is not a member yet`)

	o, foreign := newOthers(t, storage.Member), helloOf("b", "b:1", 0)
	foreign.Cluster[0]++
	wantMeeting(t, o, foreign, "of cluster")
	wantMeeting(t, o, helloOf("b", "", 0), `"b" is not a member yet`)
	wantMeeting(t, o, helloOf("a", "a:2", 0), "has taken the ID")
	wantMeeting(t, o, helloOf("b", "b:1", 0), "")
}

func TestDiskThatWasReplacedIsRefusedAndThatIsStored(t *testing.T) {
	o := newOthers(t, storage.Member)
	wantMeeting(t, o, helloOf("b", "b:1", 40), "")
	wantMeeting(t, o, helloOf("b", "b:1", 0), "has taken the ID")
	if stored, err := o.cfg.Disk.LoadIdentity(); err != nil || stored.Successors["b"] != 40 {
		t.Errorf("the disk has %+v, and the error %v", stored, err)
	}

	if err := o.admissions.note(map[string]uint64{"a": 50}); err != nil {
		t.Fatal(err)
	}
	wantMeeting(t, o, helloOf("c", "c:1", 0), `has taken the ID "a"`)
}

func TestRosterGoesByWhatMembersHaveSaidOfThemselves(t *testing.T) {
	o := newOthers(t, storage.Member)
	wantMeeting(t, o, helloOf("b", "b:2", 0), "")
	b, _ := o.roster.find("b")
	if addr := o.roster.Address(b); addr != "b:2" || len(o.roster.News()) != 1 {
		t.Errorf("after b has moved, its address is %q, and there are %d pieces of news", addr, len(o.roster.News()))
	}
	if got := o.roster.Versions(); got != (wire.Versions{}) {
		t.Errorf("before c has been heard from, the versions are %+v", got)
	}
	wantMeeting(t, o, helloOf("c", "c:1", 0), "")
	if got, want := o.roster.Versions(), (wire.Versions{Format: wire.Format, Service: 5}); got != want {
		t.Errorf("the versions are %+v; want %+v", got, want)
	}
}
