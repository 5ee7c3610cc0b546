package test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/examples/upgrade/release1"
	"github.com/raftonce/raftonce/examples/upgrade/release2"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/typed"
)

// rollout is a cluster that starts on release 1 of the bank.
type rollout struct {
	*clustertest.Cluster
	client   *raftonce.Client
	deployed sync.Map // of func() raftonce.Service with version 2, by node
}

func startRollout(t *testing.T) *rollout {
	r := new(rollout)
	r.Cluster = startCluster(t, clustertest.Config{
		Service: func(id string) raftonce.Service {
			if service, ok := r.deployed.Load(id); ok {
				return service.(func() raftonce.Service)()
			}
			return release1.New()
		},
		Configure: func(c *raftonce.Config) {
			c.ServiceVersion = release1.Version
			if _, ok := r.deployed.Load(c.ID); ok {
				c.ServiceVersion = release2.Version
			}
		},
	})
	r.client = r.Dial("client")
	return r
}

func (r *rollout) deploy(t *testing.T, service func() raftonce.Service, ids ...string) {
	for _, id := range ids {
		r.Stop(id)
		r.deployed.Store(id, service)
		r.Restart(id)
		awaitReady(t, r.Node(id))
	}
}

func (r *rollout) awaitSwitch(t *testing.T) {
	for _, id := range r.IDs() {
		harness.WaitFor(t, "the switch on "+id, func() bool { return r.Node(id).Status().ServiceVersion == release2.Version })
	}
}

func (r *rollout) wantReceipt(t *testing.T, p release2.Payment, want release2.Receipt, opts ...raftonce.SubmitOption) {
	t.Helper()
	if got, err := release2.Pay.Submit(bounded(t), r.client, p, opts...); err != nil || got != want {
		t.Fatalf("got %+v and the error %v; want %+v", got, err, want)
	}
}

var express = release2.Payment{From: "ann", To: "bob", Amount: 100, Express: true}

func TestANewFieldANewCommandAndARewordedErrorAreNoDivergence(t *testing.T) {
	t.Parallel()
	r := startRollout(t)
	r.deploy(t, release2.New, "n1", "n2")
	for i, leader := range r.IDs() {
		r.MakeLeader(leader)
		r.wantReceipt(t, express, release2.Receipt{Balance: 900 - 100*i})
		_, err := release2.Pay.Submit(bounded(t), r.client, release2.Payment{From: "nobody", Amount: 1}, raftonce.WithKey("refused"))
		wantOutcome(t, err, errApplied, release1.ErrNoFunds, release2.ErrNoFunds)
		_, err = release2.Refund.Submit(bounded(t), r.client, "ann")
		wantOutcome(t, err, errApplied, raftonce.ErrUnknownCommand)
	}
	r.deploy(t, release2.New, "n3")
	r.awaitSwitch(t)
	r.wantReceipt(t, express, release2.Receipt{Balance: 700 + 10 - 101, Fee: 1})
	must(t, r.CheckReplicas()) // which fails if any node has ever said that it diverged
}

func TestANewMapIsThereAfterAnOldSnapshotAsAfterTheLog(t *testing.T) {
	t.Parallel()
	r := startRollout(t)
	r.wantReceipt(t, express, release2.Receipt{Balance: 900})
	must(t, r.CheckReplicas())
	r.Snapshot("n1")
	r.Snapshot("n2")
	r.deploy(t, release2.New, r.IDs()...)
	r.awaitSwitch(t)
	r.wantReceipt(t, express, release2.Receipt{Balance: 900 + 10 - 101, Fee: 1})
	must(t, r.CheckReplicas())
}

func TestKeysCrossTheDeploy(t *testing.T) {
	t.Parallel()
	r := startRollout(t)
	_, err := release1.Pay.Submit(bounded(t), r.client, release1.Payment{From: "ann", To: "bob", Amount: 5}, raftonce.WithKey("made"))
	must(t, err)
	_, err = release2.Refund.Submit(bounded(t), r.client, "ann", raftonce.WithKey("early"))
	wantOutcome(t, err, errApplied, raftonce.ErrUnknownCommand)

	r.deploy(t, release2.New, r.IDs()...)
	r.awaitSwitch(t)
	r.wantReceipt(t, release2.Payment{From: "ann", To: "bob", Amount: 5}, release2.Receipt{Balance: 995}, raftonce.WithKey("made"))
	if balance, err := release2.Refund.Submit(bounded(t), r.client, "ann", raftonce.WithKey("early")); err != nil || balance != 1005 {
		t.Fatalf("a command that was sent before its version now gets %d and the error %v", balance, err)
	}
}

func TestAReleaseThatDoesNotWaitForTheSwitchIsReported(t *testing.T) {
	t.Parallel()
	for name, pay := range map[string]func(*release2.Bank, *raftonce.Context, release2.Payment) (release2.Receipt, error){
		"a reply": func(*release2.Bank, *raftonce.Context, release2.Payment) (release2.Receipt, error) {
			return release2.Receipt{Fee: 1}, nil
		},
		"an error's code": func(*release2.Bank, *raftonce.Context, release2.Payment) (release2.Receipt, error) {
			return release2.Receipt{}, &raftonce.ServiceError{Code: 403, Message: release1.ErrNoFunds.Message}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startRollout(t)
			r.deploy(t, func() raftonce.Service { return typed.NewService(new(release2.Bank), typed.On(release2.Pay, pay)) }, "n3")
			harness.WaitFor(t, "a node to say that it has diverged", func() bool {
				_, err := release2.Pay.Submit(bounded(t), r.client, release2.Payment{From: "nobody", Amount: 1})
				if err != nil && !errors.As(err, new(*raftonce.ServiceError)) {
					t.Fatal(err)
				}
				return r.Node("n1").Status().DivergedAt+r.Node("n3").Status().DivergedAt != 0
			})
		})
	}
}

func TestAMigrationThatPanicsStopsTheNodeAndRunsOnceWhenMended(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	dir := t.TempDir()
	read := typed.NewCommand[struct{}, int]("add")
	start := func(version uint64) (*raftonce.Node, error) {
		return raftonce.Start(raftonce.Config{
			ID: "alone", Addr: "127.0.0.1:0", Dir: dir, Logger: quiet, ServiceVersion: version,
			Service: typed.NewService(new(int),
				typed.On(read, func(n *int, _ *raftonce.Context, _ struct{}) (int, error) { *n++; return *n, nil }),
				typed.OnUpgrade(2, func(n *int, _ *raftonce.Context) {
					if *n *= 100; broken.Load() {
						panic("out of ink")
					}
				})),
		})
	}
	wantCount := func(version uint64, want int) {
		t.Helper()
		node, err := start(version)
		must(t, err)
		harness.WaitFor(t, "the switch", func() bool { return node.Status().ServiceVersion == version })
		client := dial(t, node.Addr())
		if got, err := read.Submit(bounded(t), client, struct{}{}); err != nil || got != want {
			t.Fatalf("at version %d, got %d and the error %v; want %d", version, got, err, want)
		}
		must(t, errors.Join(client.Close(), node.Close()))
	}
	wantStop := func(version uint64, mentions ...string) {
		t.Helper()
		node, err := start(version)
		if err == nil {
			harness.Receive(t, "the node to stop", node.Done())
			err = node.Err()
			_ = node.Close()
		}
		wantMention(t, err, mentions...)
	}
	wantCount(1, 1)
	broken.Store(true)
	wantStop(2, "out of ink", "switch to service version 2", "mend that migration")
	wantStop(1, "service version 2", "a version cannot go down", "whose data is as it was")
	broken.Store(false)
	wantCount(2, 101)
	wantCount(3, 102)
}

func TestAClusterWithNothingToDoMakesTheSwitch(t *testing.T) {
	t.Parallel()
	r := startRollout(t)
	must(t, r.client.Close())
	r.deploy(t, release2.New, "n1", "n2")
	r.MakeLeader("n1")
	r.deploy(t, release2.New, "n3")
	r.awaitSwitch(t)
}

func TestOnlyUpgradeMakesTheSwitchOnAProgramsRaft(t *testing.T) {
	t.Parallel()
	c := &ownCluster{attach: raftonce.AttachConfig{ServiceVersion: 2}, adopt: func(m *ownMember, p *ownParts) {
		m.fsm.then = func(c *raftonce.Context, _ string) ([]byte, error) { return fmt.Append(nil, c.Version()), nil }
		p.fsm = fsm.New(&m.fsm.list, quiet)
	}}
	leader := c.found(t, 3)
	propose(t, leader, "", "before", 0)
	must(t, leader.node.Upgrade(bounded(t)))
	propose(t, leader, "", "after", 2)
	c.wantEverywhere("before", "after")

	old := c.followerOf(leader)
	c.attach.ServiceVersion = 1
	c.restart(old)
	harness.Receive(t, "the older release to stop", old.node.Done())
	wantMention(t, old.node.Err(), "service version 2", "a version cannot go down")
	c.stop(old)
	c.attach.ServiceVersion = 2
	must(t, c.start(old))
	c.wantEverywhere("before", "after")
}

// migrating is the next release of a list.
type migrating struct{ *list }

func (m migrating) VersionRaised(c *raftonce.Context, _ uint64) {
	_, _ = m.Apply(c, []byte("migrated"))
}

func TestARecoveryByTheOlderReleaseDoesNotSkipTheMigration(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a := newAdopter("n1")
		a.cfg.ServiceVersion = 2
		node := a.lead(t, fsm.New(migrating{newList()}, quiet))
		must(t, node.Upgrade(bounded(t)))
		must(t, errors.Join(node.Propose("a", []byte("a"), 0).Error(), node.Close()))

		elapse(time.Second)
		older := raftonce.AttachConfig{Logger: quiet}
		wantMention(t, raftonce.RecoverCluster(a.config(), fsm.New(newList(), quiet), a.logs, a.stable, a.snaps, a.trans, voting("n1"), older), "service version 2")

		state := newList()
		node = a.lead(t, fsm.New(migrating{state}, quiet))
		defer func() { must(t, node.Close()) }()
		if got := strings.Join(state.all(), " "); got != "migrated a" {
			t.Errorf("at version %d the list is %q", node.Status().ServiceVersion, got)
		}
	})
}
