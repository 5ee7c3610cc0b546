package admin

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/leader"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/tcp"
)

// Describe returns what any node can say of itself. It waits neither for the service nor for other nodes.
func Describe(machine *replica.Machine, server *leader.Server, ready func() error) *Status {
	p := machine.Progress()
	clients, maxClients := tcp.Clients()
	status := &Status{
		Applied: p.Index, Hash: fmt.Sprintf("%016x", p.Hash), DivergedAt: machine.Diverged(), AgreedVersion: p.Versions.Service, Clock: time.Now().UTC(),
		Commands: p.Commands, Duplicates: p.Duplicates, Offers: p.Offers, Effects: p.Effects, Lanes: p.Lanes,
		Tables: []Table{
			{"sessions", p.Sessions, p.Settings.MaxSessions},
			{"names", p.Names, p.Settings.MaxSessions},
			{"keys", p.Keys, p.Settings.MaxKeys},
			{"key bytes", p.KeyBytes, p.Settings.MaxKeyBytes},
			{"timers", p.Timers, p.Settings.MaxTimers},
			{"backlog bytes", p.Backlog, p.Settings.MaxBacklogBytes},
			{"clients", clients, maxClients},
			{"lane bytes", p.LaneBytes, p.MaxLaneBytes},
		},
	}
	status.AgreedFormat = max(p.Versions.Format, 1)
	if p.Effects > 0 {
		status.OldestEffect = time.Unix(0, p.OldestEffect).UTC()
	}
	if o := server.Outbox(); o != nil {
		status.EffectTurn, status.Links = o.Turn(""), o.Links()
		status.StuckLanes, status.StuckTurn = o.Stuck()
	}
	if p.Now != 0 {
		status.LogTime = time.Unix(0, p.Now).UTC()
	}
	if err := ready(); err != nil {
		status.NotReady = err.Error()
	}
	return status
}

// complete adds what only a member knows.
func (s *Server) complete(status *Status) *Status {
	m := s.member
	status.Profile, status.SnapshotBytes = m.Profile(), m.Disk.SnapshotSize()
	for _, one := range m.Roster.Members() {
		status.Members = append(status.Members, Member{ID: string(one.ID), Addr: m.Roster.Address(one), Voter: one.Suffrage == raft.Voter})
	}
	return status
}

// Survey is that of a [Client], by this node. It does not wait to see whether a member that lags catches up.
func (s *Server) Survey(ctx context.Context, own *Status) (*Report, error) {
	s.complete(own)
	c := &Client{Addrs: []string{own.Addr}, Dialer: s.member.Dialer, member: s.member.ID}
	nodes := map[string]heard{own.Addr: {status: own}}
	view, order, err := c.canvass(ctx, nodes)
	if err != nil {
		return nil, err
	}
	r := report(view, order, nodes)
	r.Own = own
	return r, nil
}

// SurveyAlone is for an attached node, which cannot ask the other members.
func SurveyAlone(r *raft.Raft, own *Status) *Report {
	_, leader := r.LeaderWithID()
	own.Term = r.CurrentTerm()
	report := &Report{Leader: string(leader), Members: []Row{}, Problems: []string{}, View: own, Own: own}
	for _, one := range r.GetConfiguration().Configuration().Servers {
		report.Members = append(report.Members, report.newRow(Member{ID: string(one.ID), Addr: string(one.Address), Voter: one.Suffrage == raft.Voter}))
	}
	if own.NotReady != "" {
		report.complain("this node: %s", own.NotReady)
	}
	if own.DivergedAt != 0 {
		report.complain("this node has diverged, by entry %d; give it empty stores, and add it again", own.DivergedAt)
	}
	report.judgeState(own)
	return report
}

// Surveyor reports on a cluster, as one of its nodes sees it.
type Surveyor func(ctx context.Context) (*Report, error)

// surveyors has that of each running node by its raft, for package web, to which a Node shows no more than to users.
var surveyors sync.Map

// Publish makes s the surveyor of r.
func Publish(r *raft.Raft, s Surveyor) (withdraw func()) {
	surveyors.Store(r, &s)
	return func() { surveyors.CompareAndDelete(r, &s) }
}

// SurveyorOf returns nil if no node runs on r.
func SurveyorOf(r *raft.Raft) Surveyor {
	if s, ok := surveyors.Load(r); ok {
		return *s.(*Surveyor)
	}
	return nil
}
