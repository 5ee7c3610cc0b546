package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/control"
	"github.com/raftonce/raftonce/internal/failover"
	"github.com/raftonce/raftonce/internal/health"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

const (
	// askTimeout bounds a question, and changeTimeout a change of membership.
	askTimeout    = 2 * time.Second
	changeTimeout = 10 * time.Second
)

// What one node can ask of another. Each answer has the node's Profile.
const (
	opProfile = "profile"
	opWitness = "witness"
	opAdmit   = "admit"
	opPromote = "promote"
)

type request struct {
	Op          string            `json:"op"`
	ID          string            `json:"id,omitempty"`
	Addr        string            `json:"addr,omitempty"`
	Incarnation uuid.UUID         `json:"incarnation,omitzero"`
	Term        uint64            `json:"term,omitempty"`
	Position    failover.Position `json:"position,omitzero"`
	Successors  map[string]uint64 `json:"successors,omitempty"`
	// Starting says that the asker's process has not spoken raft yet.
	Starting bool `json:"starting,omitempty"`
}

type answer struct {
	Profile    Profile            `json:"profile"`
	Error      string             `json:"error,omitempty"`
	Position   *failover.Position `json:"position,omitempty"`
	Admission  storage.Admission  `json:"admission,omitzero"`
	Successors map[string]uint64  `json:"successors,omitempty"`
	// Twin is where another node with the asker's identity runs, if the asker is refused for that.
	Twin string `json:"twin,omitempty"`
	// Listed is the address that the configuration has for the asker's ID.
	Listed string `json:"listed,omitempty"`
}

// Profile is what a node tells others of itself.
type Profile struct {
	ID          string        `json:"id"`
	Addr        string        `json:"addr"`
	Incarnation uuid.UUID     `json:"incarnation"`
	Stage       storage.Stage `json:"stage"`
	storage.Lineage
	Peers          []string `json:"peers"` // the IDs in its config
	Format         uint64   `json:"format"`
	ServiceVersion uint64   `json:"service_version"`

	Term       uint64 `json:"term"`
	Leader     string `json:"leader,omitempty"`
	LeaderAddr string `json:"leader_addr,omitempty"`
	LastIndex  uint64 `json:"last_index"`
	Reached    uint64 `json:"reached"` // the last entry that it is done with, of any kind

	Process    uuid.UUID     `json:"process,omitzero"` // drawn at each start
	Stalls     health.Stalls `json:"stalls,omitempty"`
	Restoring  bool          `json:"restoring,omitempty"`
	Candidates []string      `json:"candidates,omitempty"` // the voters that have lately asked for its vote, and that it reaches
}

// Profile describes this node.
func (m *Member) Profile() Profile {
	identity := m.Identity()
	p := Profile{
		ID: m.ID, Addr: m.Addr(), Incarnation: identity.Incarnation, Stage: identity.Stage, Lineage: identity.Lineage,
		Peers: slices.Sorted(maps.Keys(m.Peers)), Format: wire.Format, ServiceVersion: m.ServiceVersion,
		Term: m.Raft.CurrentTerm(), LastIndex: m.Raft.LastIndex(), Reached: m.Health.Reached(),
		Process: m.process, Stalls: m.Health.Stalls(), Restoring: m.Machine.IsRestoring(),
	}
	m.mu.Lock()
	p.Candidates = m.candidates
	m.mu.Unlock()
	if leader := m.Leader(); leader.ID != "" {
		p.Leader, p.LeaderAddr = string(leader.ID), m.Address(leader)
	}
	return p
}

// isFellow reports whether a node takes part in this cluster's raft. One of another
// cluster can have a member's ID, and its address too.
func (m *Member) isFellow(p Profile) bool {
	return p.Cluster == m.Identity().Cluster && speaksRaft(p.Stage)
}

// servePeer answers one request. unmet is meet's verdict on its sender.
func (m *Member) servePeer(link *tcp.Conn, unmet error) {
	req, err := control.Accept[request](link)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(m.ctx, changeTimeout)
	defer cancel()
	if unmet == nil && req.Starting {
		unmet = m.checkStart(ctx, req.ID)
	}
	if unmet == nil && m.noteSuccessors(req.Successors) != nil {
		return // the disk has failed
	}
	a := answer{Successors: m.Identity().Successors}
	if twin := new(twinError); errors.As(unmet, &twin) {
		a.Twin = twin.addr
	}
	if member, listed := m.find(req.ID); listed {
		a.Listed = string(member.Address)
	}
	switch req.Op {
	case opProfile:
	case opWitness:
		if err = unmet; err == nil {
			a.Position = m.watcher.Witness(ctx, req.Term, raft.ServerID(req.ID), req.Position)
		}
	case opAdmit:
		a.Admission, err = m.admit(ctx, req)
	case opPromote:
		if err = unmet; err == nil {
			err = m.promote(ctx, req.ID)
		}
	default:
		err = fmt.Errorf("unknown request %q", req.Op)
	}
	if a.Profile = m.Profile(); err != nil {
		a.Error = err.Error()
	}
	_ = control.Send(link, a) // the other side will ask again
}

// ask sends a request to the node at addr, which must be id unless that is empty.
func (m *Member) ask(ctx context.Context, id, addr string, req request) (answer, error) {
	timeout := askTimeout
	if req.Op == opAdmit || req.Op == opPromote {
		timeout += changeTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	link, unmet, err := m.dial(ctx, id, addr)
	if err != nil {
		return answer{}, err
	}
	defer func() { _ = link.Close() }()
	req.ID, req.Addr, req.Incarnation = m.ID, m.Addr(), m.Identity().Incarnation
	req.Successors = fitting(m.Identity().Successors)
	a, err := control.Call[answer](ctx, link, req)
	if err == nil && unmet == nil {
		err = m.noteSuccessors(a.Successors)
	}
	if err == nil && a.Twin != "" {
		m.callers.noteTwin(a.Twin)
	}
	if err == nil && a.Error != "" {
		err = fmt.Errorf("node %q says: %q", a.Profile.ID, a.Error)
	}
	return a, err
}

// ProfileOf asks the node at addr, which must be id, to describe itself.
func (m *Member) ProfileOf(ctx context.Context, id, addr string) (Profile, error) {
	a, err := m.ask(ctx, id, addr, request{Op: opProfile})
	return a.Profile, err
}

// survey asks other nodes for their profiles, until those that it has are enough
// or all have answered or failed. It returns the profiles by ID, and the failures.
func (m *Member) survey(ctx context.Context, peers map[string]string, enough func([]Profile) bool) (profiles []Profile, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(peers)), func(id string) bool { return id == m.ID })
	failures := make([]error, len(ids))
	var (
		asking sync.WaitGroup
		mu     sync.Mutex
	)
	for i, id := range ids {
		asking.Go(func() {
			p, err := m.ProfileOf(ctx, id, peers[id])
			if err != nil {
				failures[i] = fmt.Errorf("node %q at %s: %w", id, peers[id], err)
				return
			}
			mu.Lock()
			defer mu.Unlock()
			if profiles = append(profiles, p); enough != nil && enough(profiles) {
				cancel()
			}
		})
	}
	asking.Wait()
	slices.SortFunc(profiles, func(a, b Profile) int { return cmp.Compare(a.ID, b.ID) })
	return profiles, errors.Join(failures...)
}

// anyOne is for a survey to which one good profile is enough.
func anyOne(good func(Profile) bool) func([]Profile) bool {
	return func(profiles []Profile) bool { return slices.ContainsFunc(profiles, good) }
}

// witnesses is the failover.Peers of a member.
type witnesses struct{ *Member }

func (w witnesses) Probe(ctx context.Context, member raft.Server) (term uint64, leads bool, err error) {
	p, err := w.ProfileOf(ctx, string(member.ID), w.Address(member))
	return p.Term, p.Leader == p.ID && w.isFellow(p), err
}

func (w witnesses) Canvass(ctx context.Context, member raft.Server, term uint64, own failover.Position) (*failover.Position, error) {
	a, err := w.ask(ctx, string(member.ID), w.Address(member), request{Op: opWitness, Term: term, Position: own})
	return a.Position, err
}

func (w witnesses) Stand() { w.network.Stand(raft.ServerID(w.ID)) }
