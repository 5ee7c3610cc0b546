package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/wire"
)

// cable carries the connections that one node opens, until it is cut.
type cable struct {
	cutAtTimeoutNow atomic.Bool

	mu    sync.Mutex
	conns []net.Conn
	isCut bool
}

func (c *cable) dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isCut {
		return nil, errors.Join(errors.New("the cable is cut"), conn.Close())
	}
	c.conns = append(c.conns, conn)
	return strand{conn, c}, nil
}

func (c *cable) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isCut = true
	for _, conn := range c.conns {
		_ = conn.Close()
	}
}

// strand is one connection of a cable.
type strand struct {
	net.Conn
	cable *cable
}

func (s strand) Write(p []byte) (int, error) {
	const timeoutNow = 3 // the byte with which raft begins that request
	n, err := s.Conn.Write(p)
	if s.cable.cutAtTimeoutNow.Load() && n > 0 && p[0] == timeoutNow && bytes.Contains(p, []byte("ProtocolVersion")) {
		s.cable.cut()
	}
	return n, err
}

// watchedLog shows each entry to a test, after it is stored and before it is acked.
type watchedLog struct {
	*raftboltdb.BoltStore
	stored atomic.Pointer[func(*raft.Log)]
}

func (l *watchedLog) StoreLogs(entries []*raft.Log) error {
	err := l.BoltStore.StoreLogs(entries)
	if stored := l.stored.Load(); stored != nil {
		for _, entry := range entries {
			(*stored)(entry)
		}
	}
	return err
}

// wiredCluster is nodes in this process, whose leader can lose its followers' answers.
type wiredCluster struct {
	*cluster
	cables map[string]*cable
	logs   map[string]*watchedLog
}

func startWiredCluster(t *testing.T, ids ...string) wiredCluster {
	t.Parallel()
	c := wiredCluster{&cluster{t: t, root: t.TempDir(), peers: map[string]string{}}, map[string]*cable{}, map[string]*watchedLog{}}
	for _, id := range ids {
		c.peers[id] = freeAddr(t)
	}
	for _, id := range ids {
		store, err := raftboltdb.NewBoltStore(filepath.Join(c.root, id+".db"))
		must(t, err)
		t.Cleanup(func() { _ = store.Close() })
		c.cables[id], c.logs[id] = new(cable), &watchedLog{BoltStore: store}
		config := nodeSpec{ID: id, Dir: c.dir(id), Peers: c.peers}.config()
		config.LogStore, config.StableStore, config.Dial, config.Logger = c.logs[id], store, c.cables[id].dial, slog.New(slog.DiscardHandler)
		node, err := raftonce.Start(config)
		must(t, err)
		t.Cleanup(func() { _ = node.Close() })
	}
	c.awaitHealthy(ids...)
	return c
}

// roles asks who leads now.
func (c wiredCluster) roles() (leader string, followers []string) {
	await(c.t, func() error {
		if leader = decode[admin.Report](c.t, c.tool("status", "-json")).Leader; leader == "" {
			return errors.New("there is no leader")
		}
		return nil
	})
	for id := range c.peers {
		if id != leader {
			followers = append(followers, id)
		}
	}
	return leader, followers
}

// loseAcksOf cuts the leader off as soon as one of these followers has stored a
// matching entry. That follower's log is then the best, so the entry commits.
func (c wiredCluster) loseAcksOf(matches func(*raft.Log) bool, leader string, followers ...string) {
	stored := func(entry *raft.Log) {
		if matches(entry) {
			c.cables[leader].cut()
		}
	}
	for _, id := range followers {
		c.logs[id].stored.Store(&stored)
	}
}

func isOrder(l *raft.Log) bool {
	entry, err := wire.DecodeEntry(l.Data)
	return err == nil && slices.ContainsFunc(entry.Records, func(record wire.Record) bool {
		_, evicts := record.(*wire.Evict)
		finished, finishes := record.(*wire.Finished)
		return evicts || (finishes && finished.Through > 0)
	})
}

// listsMembers goes by their number, since a follower may store an earlier change only now.
func listsMembers(n int) func(*raft.Log) bool {
	return func(l *raft.Log) bool {
		return l.Type == raft.LogConfiguration && len(raft.DecodeConfiguration(l.Data).Servers) == n
	}
}

// awaitGone waits until a list no longer has text.
func (c wiredCluster) awaitGone(list, text string) {
	c.t.Helper()
	await(c.t, func() error {
		if listed := c.awaitSuccess(list, "list", "-json").stdout; strings.Contains(listed, text) {
			return fmt.Errorf("%s is still in %s", text, listed)
		}
		return nil
	})
}

func TestOrderThatCommitsAfterItsLeaderIsDeposedIsNotCalledAFailure(t *testing.T) {
	for _, order := range []struct{ list, verb, gone string }{
		{"sessions", "end", `"live":true`},
		{"sessions", "delete-name", `"feed"`},
		{"effects", "skip", `"id"`},
	} {
		t.Run(order.verb, func(t *testing.T) {
			c := startWiredCluster(t, three...)
			submit(t, c.dial("feed"), "effect stuck", "1")
			target := map[string]string{
				"end":         number(decode[[]admin.Session](t, c.awaitSuccess("sessions", "-json"))[0].Epoch),
				"delete-name": "feed",
				"skip":        decode[[]admin.Effect](t, c.awaitSuccess("effects", "-json"))[0].ID,
			}[order.verb]
			leader, followers := c.roles()
			c.loseAcksOf(isOrder, leader, followers...)
			c.tool(order.list, order.verb, target, "-yes").wantDoneOrUnknown(t, "`raftonce "+order.list+" list`")
			c.awaitGone(order.list, order.gone)
		})
	}
}

// wantDoneOrUnknown allows for done, since a busy machine may elect another leader
// than the one that the test has prepared to cut off.
func (r result) wantDoneOrUnknown(t *testing.T, wayToKnow string) {
	t.Helper()
	if r.code != 0 {
		r.want(t, exitUnknown, "may or may not", wayToKnow)
	}
}

func TestRemovalThatCommitsAfterItsLeaderIsDeposedIsNotCalledAFailure(t *testing.T) {
	c := startWiredCluster(t, three...)
	leader, followers := c.roles()
	c.loseAcksOf(listsMembers(2), leader, followers[1])
	c.tool("members", "remove", followers[0]).wantDoneOrUnknown(t, "`raftonce members list`")
	c.awaitGone("members", `"`+followers[0]+`"`)
}

func TestAdditionThatLosesItsLeaderIsNotCalledAFailure(t *testing.T) {
	c := startWiredCluster(t, "n1", "n2", "n3", "n4")
	c.awaitSuccess("members", "remove", "n4")
	addr := c.peers["n4"]
	delete(c.peers, "n4")
	leader, followers := c.roles()
	c.loseAcksOf(listsMembers(4), leader, followers...)
	c.tool("members", "add", "n4", addr).wantDoneOrUnknown(t, "`raftonce members list`")
}

func TestTransferWhoseAnswerIsLostIsNotCalledAFailure(t *testing.T) {
	c := startWiredCluster(t, three...)
	leader, followers := c.roles()
	c.cables[leader].cutAtTimeoutNow.Store(true)
	c.tool("transfer", followers[0]).wantDoneOrUnknown(t, "`raftonce status`")
}
