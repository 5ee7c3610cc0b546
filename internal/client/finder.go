package client

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// finder finds the leader. One goroutine uses it at a time.
type finder struct {
	dialer  tcp.Dialer
	log     *slog.Logger
	seeds   []string // from the user, and never forgotten
	members []string // as a node last listed them
	leader  string   // the best guess
	source  cluster  // of the node that gave members and leader
	cluster cluster  // of the first leader found
}

func newFinder(dialer tcp.Dialer, seeds []string, log *slog.Logger) *finder {
	return &finder{dialer: dialer, log: log, seeds: seeds}
}

// learn takes in the members that a node of the source cluster has listed.
func (f *finder) learn(source cluster, members []string) {
	if len(members) > 0 || source != f.source {
		f.source, f.members = source, members
	}
}

// expected returns the cluster that the node at addr must be of. The user's own
// addresses are trusted until a leader has been found. One that a node gave is not:
// where the client runs, that name may lead into another cluster.
func (f *finder) expected(addr string) cluster {
	if f.cluster.known() || slices.Contains(f.seeds, addr) {
		return f.cluster
	}
	return f.source
}

// candidates lists each known address once, the likeliest first.
func (f *finder) candidates() (addrs []string) {
	for _, addr := range slices.Concat([]string{f.leader}, f.seeds, f.members) {
		if addr != "" && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// find sends first to node after node, until a leader gives its answer. welcome
// is nil if there is no session yet.
func (f *finder) find(ctx context.Context, first wire.Message, welcome *wire.Welcome) (*connection, wire.Message, error) {
	s := &search{
		finder: f, hello: wire.Hello{Purpose: wire.ForClient, Format: wire.Protocol}, first: first, welcome: welcome,
		start: time.Now(), contacts: map[string]*contact{}, ended: make(chan *attempt),
		crowded: backoff{least: minSlotPause, most: maxSlotPause},
	}
	if _, resumes := first.(*wire.Resume); resumes {
		// A cluster that was restored from ours answers to our ID, so that it can say what
		// became of the session. It must not pass for ours when we open one.
		s.hello.Cluster = f.cluster.id
		// The leader that was just lost is the least likely to lead, so it is asked last.
		s.contact(f.leader).due, f.leader = s.start, ""
	}
	a, err := s.run(ctx)
	if err != nil {
		return nil, nil, err
	}
	f.leader, f.cluster = a.addr, a.cluster
	return &connection{a.link, a.confirms}, a.answer, nil
}
