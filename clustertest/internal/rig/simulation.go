package rig

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/disk"
	"github.com/raftonce/raftonce/clustertest/internal/network"
	"github.com/raftonce/raftonce/internal/queue"
)

// Kind is how a node comes by its raft.
type Kind string

// The kinds of node.
const (
	Started         Kind = "from Start"
	Attached        Kind = "attached, with a Service"
	Wrapped         Kind = "attached, with a wrapped FSM"
	WrappedBatching Kind = "attached, with a wrapped BatchingFSM"
)

// RunsPlainFSM reports whether the service runs as a plain FSM.
func (k Kind) RunsPlainFSM() bool { return k == Wrapped || k == WrappedBatching }

// Hardware is what simulated nodes run on.
type Hardware struct {
	Latency   time.Duration // of the network, one way
	WriteTime time.Duration // of the disk
	Segments  bool          // the log of a node from Start moves to segments, as the default one does
	Monotonic bool          // the log store takes no gaps
	Database  bool          // the service is made a Durable, on the simulated disk
	NewRaft   bool          // an attached node is from NewRaft, and not from Attach
}

// Simulation is a rig whose network and disks are in memory. It must be made and used
// within one bubble of testing/synctest.
type Simulation struct {
	*Rig
	Kind Kind
	// Crashes rings when a trap has sprung. Kill the node before it is started again.
	Crashes queue.Bell

	hardware Hardware
	memory   *network.Memory
	drags    *drags
	addrs    []string       // of every node that there may be
	dying    sync.WaitGroup // lives that have ended, and whose goroutines have not

	snapshotBytes atomic.Int64
	userDatabase  atomic.Bool

	machines sync.Mutex
	disks    map[string]*disk.Disk
	skews    map[string]time.Duration
	outdated []string // the nodes that start on Config.Previous
}

// NewSimulation reserves addresses for the cluster and for one more node, and starts none.
func NewSimulation(cfg Config, kind Kind, hardware Hardware) (_ *Simulation, err error) {
	s := &Simulation{
		Kind: kind, Crashes: queue.NewBell(), hardware: hardware, memory: network.NewMemory(hardware.Latency), drags: newDrags(),
		disks: map[string]*disk.Disk{}, skews: map[string]time.Duration{},
	}
	if s.Rig, err = newRig(cfg, s.memory); err != nil {
		return nil, err
	}
	if s.world = s; cfg.Previous != nil {
		s.outdated = s.IDs()
	}
	for i := range cfg.Nodes + 1 {
		id := fmt.Sprint("n", i+1)
		if err := errors.Join(s.reserve(id), s.reserve(raftPort(id))); err != nil {
			return nil, err
		}
		s.addrs = append(s.addrs, s.address(id))
		s.announce(id)
	}
	return s, nil
}

// announce tells the network of a node that has yet to start.
func (s *Simulation) announce(id string) {
	addr, raftAddr := s.address(id), s.address(raftPort(id))
	s.Net.Change(func(state *network.State) { state.Down[id], state.Nodes[addr], state.Nodes[raftAddr] = true, id, id })
}

func (s *Simulation) address(host string) string { return s.socket(host).Addr().String() }

// ClientConfig lists the node that may be added too. A client that was cut off while all
// that it knew were replaced could not find the cluster otherwise.
func (s *Simulation) ClientConfig(host string) raftonce.ClientConfig {
	cfg := s.Rig.ClientConfig(host)
	cfg.Addrs = s.addrs
	return cfg
}

// Disk returns a node's disk, which a wipe replaces.
func (s *Simulation) Disk(id string) *disk.Disk {
	s.machines.Lock()
	defer s.machines.Unlock()
	if s.disks[id] == nil {
		s.disks[id] = disk.New()
	}
	return s.disks[id]
}

func (s *Simulation) erase(id string) error {
	s.Deploy(id) // the others may make the switch while it is no member
	s.machines.Lock()
	defer s.machines.Unlock()
	delete(s.disks, id)
	return os.RemoveAll(s.dir(id)) // where a user's database lies
}

// Disarm takes the traps off all disks. A node whose write has failed counts as crashed from then on.
func (s *Simulation) Disarm() {
	s.machines.Lock()
	disks := slices.Collect(maps.Values(s.disks))
	s.machines.Unlock()
	for _, d := range disks {
		d.Set(disk.Trap{})
	}
	for _, id := range s.IDs() {
		if l := s.life(id); l != nil && l.hasFailed() {
			l.crashed.Store(true)
		}
	}
}

// Crashed returns the harm of a trap that has ended a node which has yet to be killed, or "".
func (s *Simulation) Crashed(id string) disk.Harm {
	if l := s.life(id); l != nil && l.crashed.Load() {
		return *l.harm.Load()
	}
	return ""
}

// HasSegments reports whether nodes keep their logs in segments.
func (s *Simulation) HasSegments() bool { return s.hardware.Segments }

// HasDatabase reports whether nodes keep their state on disk.
func (s *Simulation) HasDatabase() bool { return s.hardware.Database || s.userDatabase.Load() }

// HasRealFiles reports whether that state is in files of the user's, which the kit cannot copy.
func (s *Simulation) HasRealFiles() bool { return s.userDatabase.Load() }

// GuardsStores reports whether a node stops when a write fails, and sees its disk.
func (s *Simulation) GuardsStores() bool { return s.Kind == Started || s.hardware.NewRaft }

// CutPower kills a node, and loses any part of what it had not synced. That may be from an earlier life.
func (s *Simulation) CutPower(id string) error {
	err := s.Kill(id)
	s.Log.Printf("cut the power of %s", id)
	s.Disk(id).CutPower()
	return err
}

// StopCleanly closes a node, and reports whether nothing has interfered with that.
func (s *Simulation) StopCleanly(id string) (clean bool, err error) {
	l := s.life(id)
	s.Disk(id).Set(disk.Trap{})
	err = s.Stop(id)
	return l != nil && l.harm.Load() == nil && !s.drags.any(id) && errors.Is(l.node.Err(), raftonce.ErrClosed), err
}

// Skew sets how far a node's wall clock is ahead.
func (s *Simulation) Skew(id string, by time.Duration) {
	s.Log.Printf("the clock of %s is off by %v", id, by)
	s.machines.Lock()
	defer s.machines.Unlock()
	s.skews[id] = by
}

func (s *Simulation) clock(id string) func() time.Time {
	return func() time.Time {
		s.machines.Lock()
		defer s.machines.Unlock()
		return time.Now().Add(s.skews[id])
	}
}

// SnapshotBytes is that of the nodes' Config.
func (s *Simulation) SnapshotBytes() int { return int(s.snapshotBytes.Load()) }

// life returns nil if the node is not up.
func (s *Simulation) life(id string) *life {
	l, _ := s.member(id).(*life)
	return l
}

// Close kills every node, and waits for it to wind down.
func (s *Simulation) Close() error {
	err := s.Rig.Close()
	s.dying.Wait()
	return err
}

// HasLink reports whether a node is up, and its state has a lane marked as a link's.
func (s *Simulation) HasLink(id, lane string) bool {
	l := s.life(id)
	return l != nil && l.inside.Machine.Lane(lane, 0, 0).Link != nil
}
