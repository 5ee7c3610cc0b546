package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/typed"
)

type till struct{ Total int }

var (
	tillSend   = typed.NewCommand[int, int]("send")
	tillCredit = typed.NewCommand[int, int]("credit")
)

func (s *till) credit(_ *raftonce.Context, amount int) (int, error) {
	s.Total += amount
	return s.Total, nil
}

func totalOf(t *testing.T, node *raftonce.Node, s *till) (total int) {
	must(t, node.ReadStale(func() { total = s.Total }))
	return total
}

// Both shards run the same code, and one of them switches first, as one must.
func TestLinkMessageThatComesBeforeItsReceiversSwitchRunsAfterIt(t *testing.T) {
	t.Parallel()
	release2 := func(s *till) raftonce.Service {
		return typed.NewService(s,
			typed.On(tillSend, func(s *till, c *raftonce.Context, amount int) (int, error) {
				if err := tillCredit.EffectOn(c, "out", amount); err != nil {
					return 0, err
				}
				return s.credit(c, -amount)
			}).Since(2),
			typed.On(tillCredit, (*till).credit).Since(2))
	}
	east, west := new(till), new(till)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	b := newAdopter("west")
	b.cfg.Listener, b.cfg.ServiceVersion = listener, 1
	addr := listener.Addr().String()
	receiver := b.lead(t, fsm.New(release2(west), quiet))
	must(t, receiver.Upgrade(bounded(t)))
	sender := startAlone(t, raftonce.Config{Service: release2(east), ServiceVersion: 2,
		Links: map[string]raftonce.ClientConfig{"out": {Name: "east", Addrs: []string{addr}}}})
	cmd, _ := tillSend.Encode(100)
	emit(t, sender, string(cmd))
	harness.WaitFor(t, "the receiver to see it", func() bool { return receiver.Status().Commands > 0 })

	must(t, receiver.Close())
	b.cfg.Listener, err = net.Listen("tcp", addr)
	must(t, err)
	west, b.cfg.ServiceVersion = new(till), 2
	receiver = b.lead(t, fsm.New(release2(west), quiet))
	must(t, receiver.Upgrade(bounded(t)))
	cmd, _ = tillSend.Encode(1)
	emit(t, sender, string(cmd))
	awaitNoEffects(t, sender)
	if e, w := totalOf(t, sender, east), totalOf(t, receiver, west); e+w != 0 {
		t.Errorf("east has %d and west %d, and nothing waits: %+v", e, w, sender.Links())
	}
}

// Release 2 has the handler of an old effect report, with a new command.
func TestReportThatComesBeforeTheSwitchRunsAfterIt(t *testing.T) {
	t.Parallel()
	var deployed sync.Map
	var states sync.Map
	var handled atomic.Int64
	c := startCluster(t, clustertest.Config{
		Service: func(id string) raftonce.Service {
			s := new(till)
			states.Store(id, s)
			with := []typed.Handler[till]{typed.On(tillSend, func(_ *till, c *raftonce.Context, _ int) (int, error) { return 0, c.EffectOn("bank", nil) })}
			if _, ok := deployed.Load(id); ok {
				with = append(with, typed.OnOwn(tillCredit, (*till).credit).Since(2))
			}
			return typed.NewService(s, with...)
		},
		Configure: func(cfg *raftonce.Config) {
			cfg.ServiceVersion, cfg.Effects = 1, func(context.Context, raftonce.Effect) error { return nil }
			if _, ok := deployed.Load(cfg.ID); ok {
				cfg.ServiceVersion, cfg.Effects = 2, func(_ context.Context, e raftonce.Effect) error {
					handled.Add(1)
					return tillCredit.Report(e, 100)
				}
			}
		},
	})
	deploy := func(id string) {
		c.Stop(id)
		deployed.Store(id, true)
		c.Restart(id)
		c.AwaitReady(id)
	}
	client := c.Dial("client")
	deploy("n1")
	c.MakeLeader("n1")
	_, err := tillSend.Submit(bounded(t), client, 1)
	must(t, err)
	harness.WaitFor(t, "a second attempt", func() bool { return handled.Load() > 1 })
	deploy("n2")
	deploy("n3")
	leader := c.Leader()
	harness.WaitFor(t, "the switch", func() bool { return c.Node(leader).Status().ServiceVersion == 2 })
	awaitNoEffects(t, c.Node(leader))
	s, _ := states.Load(leader)
	if total := totalOf(t, c.Node(leader), s.(*till)); total != 100 {
		t.Errorf("the effect is finished, and its report has come to %d", total)
	}
}

func TestMigrationEmitsWithinTheLaneLimitsOfItsConfig(t *testing.T) {
	t.Parallel()
	limits := raftonce.Limits{MaxLaneBytes: 64 << 20}
	for name, start := range map[string]func(*testing.T, raftonce.Service) *raftonce.Node{
		"Start": func(t *testing.T, s raftonce.Service) *raftonce.Node {
			return startAlone(t, raftonce.Config{Service: s, ServiceVersion: 2, Limits: limits})
		},
		"NewRaft": func(t *testing.T, s raftonce.Service) *raftonce.Node {
			a := newAdopter("a")
			a.cfg.ServiceVersion, a.cfg.Limits = 2, limits
			node := a.lead(t, fsm.New(s, quiet))
			must(t, node.Upgrade(bounded(t)))
			return node
		},
	} {
		t.Run(name, func(t *testing.T) {
			var refused atomic.Pointer[error]
			node := start(t, typed.NewService(new(till), typed.OnUpgrade(2, func(_ *till, c *raftonce.Context) {
				for range 8000 {
					if err := c.EffectOn("backfill", make([]byte, 1000)); err != nil {
						refused.Store(&err)
					}
				}
			})))
			harness.WaitFor(t, "the switch", func() bool { return node.Status().ServiceVersion == 2 })
			if err := refused.Load(); err != nil {
				t.Errorf("MaxLaneBytes is 64 MiB, and %d of 8000 effects wait: %v", node.Status().Effects, *err)
			}
		})
	}
}

func TestUpgradeCanFollowRaftsRestoreOfASnapshotFromBeforeIt(t *testing.T) {
	t.Parallel()
	a := newAdopter("a")
	a.cfg.ServiceVersion = 2
	node := a.lead(t, fsm.New(newMailer(), quiet))
	emit(t, node, "a")
	meta, snapshot := snapshotOf(t, node.Raft())
	must(t, node.Upgrade(bounded(t)))
	emit(t, node, "out>a")
	must(t, node.Raft().Restore(meta, bytes.NewReader(snapshot), patience))
	harness.WaitFor(t, "another Upgrade", func() bool { return node.Upgrade(bounded(t)) == nil })
	emit(t, node, "out>b")
	if status := node.Status(); status.ServiceVersion != 2 || status.Lanes != 1 {
		t.Errorf("the status is %+v", status)
	}
}

func TestNewFieldOfAStrictCommandNeedsAHandlerOfItsOwn(t *testing.T) {
	t.Parallel()
	type before struct{ Amount int }
	type after struct {
		Amount  int
		Express bool `codec:",omitzero"`
	}
	pay1, pay2 := typed.NewCommand[before, int]("pay"), typed.NewCommand[after, int]("pay")
	old := typed.On(pay1, func(s *till, c *raftonce.Context, p before) (int, error) { return s.credit(c, p.Amount) }).Strict()
	next := typed.On(pay2, func(s *till, c *raftonce.Context, p after) (int, error) { return s.credit(c, p.Amount) }).Strict()
	release := func(version uint64, with ...typed.Handler[till]) clustertest.Config {
		return clustertest.Config{Version: version, Service: func(string) raftonce.Service { return typed.NewService(new(till), with...) }}
	}
	express, err := pay2.Encode(after{100, true})
	plain, plainErr := pay1.Encode(before{1})
	must(t, errors.Join(err, plainErr))
	if err := clustertest.CheckUpgrade(release(1, old), release(2, next), plain, express); !mentions(err, "in a mixed cluster") {
		t.Errorf("a release that takes the field before the switch got the error %v", err)
	}
	must(t, clustertest.CheckUpgrade(release(1, old), release(2, old, next.Since(2)), plain, express))
}

func TestUnknownMessagesAndReportsKeepTheirOrderThroughFailovers(t *testing.T) {
	t.Parallel()
	var upgraded atomic.Bool
	version := func(cfg *raftonce.Config) {
		if cfg.ServiceVersion = 1; upgraded.Load() {
			cfg.ServiceVersion = 2
		}
	}
	var lists sync.Map
	keep := func(side string) func(string) raftonce.Service {
		return func(id string) raftonce.Service {
			l := newMailer()
			lists.Store(side+id, l)
			return raftonce.Group(stateless(func(*raftonce.Context, []byte) error { return raftonce.ErrUnknownCommand }), &gated{l})
		}
	}
	receiver := startCluster(t, clustertest.Config{Service: keep("r"), Configure: version})
	link := receiver.ClientConfig("link")
	link.Name = "east"
	sender := startCluster(t, clustertest.Config{Service: keep("s"), Configure: func(cfg *raftonce.Config) {
		version(cfg)
		cfg.Links = map[string]raftonce.ClientConfig{"out": link}
		cfg.Effects = func(_ context.Context, e raftonce.Effect) error {
			if !strings.HasPrefix(string(e.Body), "quiet") {
				e.Report(fmt.Appendf(nil, "%s@%s", e.Body, e.Lane))
			}
			return nil
		}
	}})
	client := sender.Dial("client")
	var bodies, cmds []string
	for i := range 60 {
		body := fmt.Sprint([]string{"quiet", "old", "quiet", "quiet", "new"}[i%5], i)
		bodies, cmds = append(bodies, body), append(cmds, "out>"+body, "hook>"+body, "plain "+body)
	}
	acceptAll(t, client, cmds)
	must(t, client.Flush(bounded(t)))
	awaitLink(t, sender.Node(sender.Leader()), raftonce.LinkFailing, "does not know")
	upgraded.Store(true)
	for _, id := range sender.IDs() {
		for _, c := range []*clustertest.Cluster{sender, receiver} {
			c.MakeLeader(id)
			c.Snapshot(id)
			c.Kill(id)
			c.Restart(id)
			c.AwaitReady(id)
		}
	}
	awaitNoEffects(t, sender.Node(sender.Leader()))
	must(t, errors.Join(sender.CheckReplicas(), receiver.CheckReplicas()))
	had := func(name string) []string { l, _ := lists.Load(name); return others(l.(*list)) }
	if got := had("rn1"); !slices.Equal(got, bodies) {
		t.Errorf("the receiver has had %q", got)
	}
	want := slices.DeleteFunc(slices.Clone(bodies), func(b string) bool { return strings.HasPrefix(b, "quiet") })
	for _, lane := range []string{"", "hook"} {
		var got []string
		for _, report := range had("sn1") {
			if body, from, _ := strings.Cut(report, "@"); from == lane {
				got = append(got, body)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("lane %q has reported %q", lane, got)
		}
	}
}

// gated knows the commands that begin with "new" only from version 2.
type gated struct{ *list }

func (g *gated) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	if strings.HasPrefix(string(cmd), "new") && c.Version() < 2 {
		return nil, raftonce.ErrUnknownCommand
	}
	return g.list.Apply(c, cmd)
}
