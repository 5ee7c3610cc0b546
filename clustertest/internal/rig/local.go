package rig

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/network"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
	"github.com/raftonce/raftonce/internal/harness"
)

// heartbeat is short, yet above the stalls of a busy machine under -race.
const heartbeat = 400 * time.Millisecond

// place is where a node runs.
type place struct {
	ID, Dir string
	Peers   map[string]string
}

// local is a member in this process. It is its node's listener, which is how it
// gets inside.
type local struct {
	*network.Listener
	place
	host     *network.Host
	reporter reporter
	describe func(raftonce.Service) string
	spy      *spy
	node     *raftonce.Node
	inside   harness.Inside

	led atomic.Uint64 // the last term reported
}

var _ harness.Hooks = (*local)(nil)

func startLocal(cfg Config, p place, socket *net.TCPListener, n *network.Network, to reporter, log io.Writer) (_ *local, err error) {
	l := &local{place: p, host: n.Node(p.ID), reporter: to, describe: cfg.State}
	if l.Listener, err = l.host.Listen(socket); err != nil {
		return nil, err
	}
	nodeConfig := raftonce.Config{
		ID: p.ID, Dir: p.Dir, Peers: maps.Clone(p.Peers), Service: cfg.Service(p.ID),
		Logger: newLogger(stalling{log, l.host}, slog.LevelInfo),
	}
	if cfg.Configure != nil {
		cfg.Configure(&nodeConfig)
	}
	nodeConfig.Listener, nodeConfig.Dial, nodeConfig.TuneRaft = l, l.host.Dial, hurry(nodeConfig.TuneRaft)
	if nodeConfig.Service != nil {
		l.spy = &spy{Inner: wrap.Inner{Service: nodeConfig.Service}, id: p.ID, reporter: to}
		nodeConfig.Service = l.spy
	}
	l.node, err = raftonce.Start(nodeConfig)
	return l, err
}

// hurry shortens raft's timeouts, and leaves the last word to tune.
func hurry(tune func(*raft.Config)) func(*raft.Config) {
	return func(c *raft.Config) {
		// The lease is left alone, so that it follows the heartbeat.
		c.HeartbeatTimeout, c.ElectionTimeout, c.CommitTimeout = heartbeat, heartbeat, 20*time.Millisecond
		if tune != nil {
			tune(c)
		}
	}
}

// stalling stops a frozen node's goroutines at their next log line. Raft logs
// before it steps down or stands, so the node wakes in the role that it had.
type stalling struct {
	io.Writer
	host *network.Host
}

func (s stalling) Write(p []byte) (int, error) {
	s.host.Stall()
	return s.Writer.Write(p)
}

func (l *local) WrapTransport(inner raft.Transport) raft.Transport {
	return l.host.Transport(inner, func(term uint64) {
		if l.led.Swap(term) != term {
			l.reporter.led(l.ID, term)
		}
	})
}

func (l *local) Started(inside harness.Inside) {
	l.inside = inside
	l.spy.machine.Store(inside.Machine)
}

// status is how a member is doing.
type status struct {
	Leads       bool
	Term, Index uint64
	LastIndex   uint64 // of its log
	Unready     string // what Node.Ready says, if anything
}

func (l *local) status() (status, error) {
	if err := cmp.Or(l.inside.Machine.Err(), l.node.Err()); err != nil {
		return status{}, fmt.Errorf("%s: %w", l.ID, err)
	}
	own := l.node.Status()
	if own.DivergedAt != 0 {
		l.reporter.diverged(l.ID, own.DivergedAt)
	}
	s := status{Leads: l.node.Raft().State() == raft.Leader, Term: own.Term, Index: own.Applied, LastIndex: l.node.Raft().LastIndex()}
	if err := l.node.Ready(); err != nil {
		s.Unready = err.Error()
	}
	return s, nil
}

// await bounds the wait for a future, which raft may leave hanging at shutdown.
func (l *local) await(ask func(*raft.Raft) raft.Future) error {
	return l.bounded(func() error { return ask(l.node.Raft()).Error() })
}

func (l *local) bounded(call func() error) error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-l.node.Done():
		return l.node.Err()
	case <-time.After(Patience):
		return fmt.Errorf("raft on %s has not answered after %v", l.ID, Patience)
	}
}

func (l *local) barrier() (uint64, error) {
	err := l.await(func(r *raft.Raft) raft.Future { return r.Barrier(Patience) })
	return l.inside.Machine.Progress().Index, err
}

func (l *local) transfer(to string) error {
	for _, s := range l.node.Raft().GetConfiguration().Configuration().Servers {
		if string(s.ID) == to && s.Suffrage == raft.Voter {
			return l.await(func(r *raft.Raft) raft.Future { return r.LeadershipTransferToServer(s.ID, s.Address) })
		}
	}
	return fmt.Errorf("%s is not a voter", to)
}

func (l *local) remove(id string) error {
	return l.await(func(r *raft.Raft) raft.Future { return r.RemoveServer(raft.ServerID(id), 0, Patience) })
}

func (l *local) snapshot() error {
	if err := l.bounded(func() error { return l.inside.Snapshot(0) }); !errors.Is(err, raft.ErrNothingNewToSnapshot) {
		return err
	}
	return nil
}

// sync has nothing to do: the rig's network is this member's too.
func (*local) sync(network.State) error { return nil }

func (l *local) stop(gently bool) error {
	if gently {
		return l.node.Close()
	}
	l.host.Unplug()
	return l.inside.Crash()
}
