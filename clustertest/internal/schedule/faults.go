package schedule

import (
	"errors"
	"slices"
	"time"

	"github.com/raftonce/raftonce/clustertest/internal/load"
	"github.com/raftonce/raftonce/clustertest/internal/network"
	"github.com/raftonce/raftonce/clustertest/internal/probe"
)

// errSkipped means that a fault could not be inflicted just now.
var errSkipped = errors.New("skipped")

// A fault is one kind of trouble.
type fault struct {
	name   string
	weight int
	// heavy faults take nodes out. They seldom overlap, or nothing would commit.
	heavy bool
	// longest bounds the time until undo is called.
	longest time.Duration
	// inflict is given a node that is awake. undo may be nil.
	inflict func(r *run, node string) (undo func() error, err error)
}

// Heavy faults end on either side of raft's timeouts, and a client's on either
// side of its session's.
const (
	outage       = 1200 * time.Millisecond
	clientOutage = 2 * SessionTTL
)

var faults = []fault{
	{"kill", 12, true, outage, (*run).kill},
	{"stop", 5, true, outage, (*run).stop},
	{"kill all", 1, true, outage / 8, (*run).killAll},
	{"freeze", 8, true, outage, (*run).freeze},
	{"partition", 8, true, outage, (*run).partition},
	{"one-way cut", 8, true, outage, (*run).cutOneWay},
	{"wipe", 8, true, outage / 4, (*run).wipe},
	{"add node", 10, false, 0, (*run).grow},
	{"remove node", 24, false, 0, (*run).shrink},
	{"client cut", 3, false, clientOutage, (*run).cutClient},
	{"snapshot", 10, false, 0, (*run).snapshot},
	{"transfer", 24, false, 0, (*run).transfer},
	{"frame noise", 5, false, outage, noise(func(s *network.State) *bool { return &s.NoisyFrames })},
	{"rpc noise", 5, false, outage, noise(func(s *network.State) *bool { return &s.NoisyRPCs })},
}

func (r *run) kill(node string) (func() error, error) {
	return func() error { return r.Rig.Start(node) }, r.Rig.Kill(node)
}

func (r *run) stop(node string) (func() error, error) {
	return func() error { return r.Rig.Start(node) }, r.Rig.Stop(node)
}

func (r *run) killAll(string) (func() error, error) {
	if r.joiner != "" {
		return nil, errSkipped
	}
	nodes := r.awake()
	each := func(do func(string) error) (err error) {
		for _, node := range nodes {
			err = errors.Join(err, do(node))
		}
		return err
	}
	return func() error { return each(r.Rig.Start) }, each(r.Rig.Kill)
}

func (r *run) freeze(node string) (func() error, error) {
	return func() error { return r.Rig.Freeze(node, false) }, r.Rig.Freeze(node, true)
}

// partition splits off the node, with up to half of the cluster.
func (r *run) partition(node string) (func() error, error) {
	side := []string{node}
	for range r.detail.IntN(max(len(r.Rig.IDs())/2, 1)) {
		if r.joiner == "" {
			side = append(side, pick(r.detail, r.Rig.IDs()))
		}
	}
	return r.cut(r.Rig.Border(side...))
}

// cutOneWay makes the node deaf or mute, towards one other or towards all.
func (r *run) cutOneWay(node string) (func() error, error) {
	mute := r.detail.IntN(2) == 0
	links := slices.DeleteFunc(r.Rig.Border(node), func(l network.Link) bool { return (l.From == node) != mute })
	if len(links) > 0 && r.detail.IntN(2) == 0 {
		links = []network.Link{pick(r.detail, links)}
	}
	return r.cut(links)
}

// cutClient keeps a client's commands, or its acks, from getting through.
func (r *run) cutClient(string) (func() error, error) {
	host, mute := pick(r.detail, slices.Concat(load.Hosts, probe.Hosts)), r.detail.IntN(2) == 0
	var links []network.Link
	for _, node := range r.Rig.IDs() {
		if mute {
			links = append(links, network.Link{From: host, To: node})
		} else {
			links = append(links, network.Link{From: node, To: host})
		}
	}
	return r.cut(links)
}

func (r *run) cut(links []network.Link) (func() error, error) {
	if len(links) == 0 {
		return nil, errSkipped
	}
	return func() error { return r.Rig.Mend(links...) }, r.Rig.Cut(links...)
}

func (r *run) snapshot(node string) (func() error, error) {
	return nil, r.unlessRefused(r.Rig.Snapshot(node))
}

func (r *run) transfer(string) (func() error, error) {
	leader := r.Rig.Leading()
	heirs := slices.DeleteFunc(r.awake(), func(node string) bool { return node == leader || !r.Rig.Connected(leader, node) })
	if leader == "" || len(heirs) == 0 {
		return nil, errSkipped
	}
	return nil, r.unlessRefused(r.Rig.Transfer(pick(r.detail, heirs)))
}

// unlessRefused is for what raft may decline while other faults are in force.
func (r *run) unlessRefused(err error) error {
	if err == nil {
		return nil
	}
	r.Rig.Log.Printf("which failed: %v", err)
	return errSkipped
}

func noise(flag func(*network.State) *bool) func(*run, string) (func() error, error) {
	return func(r *run, _ string) (func() error, error) {
		if s := r.Rig.Net.State(); *flag(&s) {
			return nil, errSkipped
		}
		set := func(on bool) error {
			return r.Rig.Change(func(s *network.State) {
				*flag(s), s.Seed = on, r.detail.Uint64()
				r.Rig.Log.Printf("noise on frames: %t, on RPCs: %t", s.NoisyFrames, s.NoisyRPCs)
			})
		}
		return func() error { return set(false) }, set(true)
	}
}
