package test

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// void swallows what is sent between some nodes, and leaves their connections open.
type void struct {
	mu     sync.Mutex
	cut    func(from, to string) bool // by ID; nil if all get through
	spoilt []net.Conn
}

func (v *void) configure(c *raftonce.Config) {
	connect := c.Dial
	c.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := connect(ctx, addr)
		for id, known := range c.Peers {
			if err == nil && known == addr {
				return voidConn{conn, v, c.ID, id}, nil
			}
		}
		return conn, err
	}
}

// set also breaks the connections that have lost something.
func (v *void) set(cut func(from, to string) bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, conn := range v.spoilt {
		_ = conn.Close()
	}
	v.cut, v.spoilt = cut, nil
}

type voidConn struct {
	net.Conn
	void     *void
	from, to string
}

func (c voidConn) Write(p []byte) (int, error) {
	c.void.mu.Lock()
	lost := c.void.cut != nil && (c.void.cut(c.from, c.to) || c.void.cut(c.to, c.from))
	if lost {
		c.void.spoilt = append(c.void.spoilt, c.Conn)
	}
	c.void.mu.Unlock()
	if lost {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestFollowerThatAloneHearsNothingDeposesNobody(t *testing.T) {
	var v void
	inBubble(t, v.configure, func(t *testing.T, b *bubble) {
		leader, first, second := b.roles()
		term := leader.Status().Term
		for i := range 20 {
			deaf := []*bubbleNode{first, second}[i%2]
			v.set(func(from, to string) bool { return from == leader.id && to == deaf.id })
			time.Sleep(time.Duration(i+1) * 400 * time.Millisecond)
			v.set(nil)
			time.Sleep(time.Second)
		}
		if elections := leader.Status().Term - term; elections > 0 {
			t.Errorf("there were %d elections", elections)
		}
	})
}

// slowTerms is a stable store that takes time over each term and vote.
type slowTerms struct {
	raft.StableStore
	takes time.Duration
}

func (s slowTerms) SetUint64(key []byte, value uint64) error {
	time.Sleep(s.takes)
	return s.StableStore.SetUint64(key, value)
}

func TestSilentLeaderIsReplacedInOneElection(t *testing.T) {
	t.Parallel()
	for _, takes := range []time.Duration{0, 100 * time.Millisecond} {
		t.Run("a term is stored in "+takes.String(), func(t *testing.T) {
			var v void
			inBubble(t, func(c *raftonce.Config) {
				v.configure(c)
				c.StableStore = slowTerms{c.StableStore, takes}
			}, func(t *testing.T, b *bubble) {
				var extra, late int
				var worst time.Duration
				const rounds = 200
				for range rounds {
					old, _, _ := b.roles()
					term, start := old.Raft().CurrentTerm(), time.Now()
					v.set(func(from, _ string) bool { return from == old.id })
					b.within(time.Minute, "another leader", func() bool {
						for _, n := range b.nodes {
							if n.rank() > int(term) {
								return true
							}
						}
						return false
					})
					took := time.Since(start)
					if worst = max(worst, took); took > 1200*time.Millisecond+6*takes {
						late++
					}
					time.Sleep(2 * time.Second)
					if next, _, _ := b.roles(); next.Raft().CurrentTerm() > term+1 {
						extra++
					}
					v.set(nil)
					b.within(time.Minute, "all to be ready again", b.allReady)
					time.Sleep(time.Second)
				}
				// Raft's own timeouts split about 1 vote in 50 on the slow disk.
				if max(extra, late) > rounds/25 {
					t.Errorf("of %d failovers, %d took a second election and %d were late; the worst took %v", rounds, extra, late, worst)
				}
			})
		})
	}
}
