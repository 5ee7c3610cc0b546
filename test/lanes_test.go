package test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
)

// newMailer returns a list that emits each command of the form "lane>body".
func newMailer() *list {
	return &list{then: func(c *raftonce.Context, cmd string) ([]byte, error) {
		if lane, body, emits := strings.Cut(cmd, ">"); emits {
			return nil, c.EffectOn(lane, []byte(body))
		}
		if body, plain := strings.CutPrefix(cmd, "plain "); plain {
			c.Effect([]byte(body))
		}
		if strings.HasPrefix(cmd, "report") && c.Origin().Kind != raftonce.FromEffect {
			panic("a report came from a " + c.Origin().Kind.String())
		}
		return nil, nil
	}}
}

// others returns the items of a mailer that emitted nothing.
func others(l *list) []string {
	return slices.DeleteFunc(l.all(), func(cmd string) bool { return strings.Contains(cmd, ">") || strings.HasPrefix(cmd, "plain ") })
}

// door is the world outside. It keeps the bodies that have gone through it, by lane, and drops repeats.
type door struct {
	mu     sync.Mutex
	seen   map[string]bool
	bodies map[string][]string
}

func (d *door) pass(_ context.Context, e raftonce.Effect) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.seen == nil {
		d.seen, d.bodies = map[string]bool{}, map[string][]string{}
	}
	if !d.seen[e.ID] {
		d.seen[e.ID], d.bodies[e.Lane] = true, append(d.bodies[e.Lane], string(e.Body))
	}
	return nil
}

func (d *door) await(t *testing.T, lane string, want ...string) {
	t.Helper()
	var got []string
	harness.WaitFor(t, "the effects of lane "+lane, func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		got = slices.Clone(d.bodies[lane])
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		t.Fatalf("lane %q has had %.200q; want %.200q", lane, got, want)
	}
}

func emit(t testing.TB, node *raftonce.Node, cmds ...string) {
	t.Helper()
	for _, cmd := range cmds {
		_, err := node.Apply(bounded(t), []byte(cmd))
		must(t, err)
	}
}

func on(lane string, bodies []string) (cmds []string) {
	for _, body := range bodies {
		cmds = append(cmds, lane+">"+body)
	}
	return cmds
}

func awaitNoEffects(t *testing.T, node *raftonce.Node) {
	t.Helper()
	harness.WaitFor(t, "every effect to be handled", func() bool { return node.Raft().Barrier(patience).Error() == nil && node.Status().Effects == 0 })
}

func TestOneDeadEndpointStopsNeitherTheOthersNorCommands(t *testing.T) {
	t.Parallel()
	var (
		world door
		dead  atomic.Bool
	)
	dead.Store(true)
	node := startAlone(t, raftonce.Config{
		Service: newMailer(), Limits: raftonce.Limits{MaxBacklogBytes: 1000, MaxLaneBytes: 100_000},
		Effects: func(ctx context.Context, e raftonce.Effect) error {
			if e.Lane == "dead" && dead.Load() {
				return raftonce.RetryAfter(0, errors.New("500"))
			}
			return world.pass(ctx, e)
		},
	})
	client, hooks := dial(t, node.Addr()), numbered("hook", 1000)
	var kept []string
	for i, pending := range acceptAll(t, client, on("dead", hooks)) {
		if _, err := pending.Wait(bounded(t)); err == nil {
			kept = append(kept, hooks[i])
		} else if !mentions(err, `the lane is full: "dead"`) {
			t.Fatal(err)
		}
	}
	if len(kept) < 700 || len(kept) > 800 {
		t.Fatalf("a lane of 100,000 bytes took %d effects of about 135", len(kept))
	}
	for _, merchant := range numbered("merchant", 9) {
		acceptAll(t, client, on(merchant, hooks[:500]))
	}
	for _, merchant := range numbered("merchant", 9) {
		world.await(t, merchant, hooks[:500]...)
	}
	dead.Store(false)
	world.await(t, "dead", kept...)
	awaitNoEffects(t, node)
}

func TestLanesRunSideBySideUpToTheBoundAndEffectsWithNoLaneBesideThem(t *testing.T) {
	const workers = 4
	var (
		running, most atomic.Int64
		world         door
	)
	inBubble(t, func(c *raftonce.Config) {
		c.Service, c.EffectWorkers = newMailer(), workers
		c.Effects = func(ctx context.Context, e raftonce.Effect) error {
			if e.Lane != "" {
				most.Store(max(most.Load(), running.Add(1)))
				defer running.Add(-1)
				elapse(time.Second)
			}
			return world.pass(ctx, e)
		}
	}, func(t *testing.T, b *bubble) {
		leader, _, _ := b.roles()
		began := time.Now()
		for _, lane := range numbered("lane", workers) {
			emit(t, leader.Node, on(lane, numbered("e", 5))...)
		}
		emit(t, leader.Node, "late>e", "plain p")
		if world.await(t, "", "p"); time.Since(began) > time.Second/2 {
			t.Errorf("the effect with no lane waited %v for a worker", time.Since(began))
		}
		if world.await(t, "late", "e"); time.Since(began) > 3*time.Second {
			t.Errorf("a lane waited %v behind those that had more", time.Since(began))
		}
		awaitNoEffects(t, leader.Node)
		if took := time.Since(began); most.Load() != workers || took > 8*time.Second {
			t.Errorf("21 effects of a second took %v, with %d at once", took, most.Load())
		}
	})
}

func TestAttemptsAreCountedTimedOutAndPutOffAsAskedWithoutHoldingAWorker(t *testing.T) {
	var (
		times []time.Duration
		began time.Time
		world door
	)
	inBubble(t, func(c *raftonce.Config) {
		c.Service, c.EffectWorkers, c.EffectTimeout = newMailer(), 1, 5*time.Second
		c.Effects = func(ctx context.Context, e raftonce.Effect) error {
			if e.Lane == "slow" {
				switch times = append(times, time.Since(began).Round(time.Second)); e.Attempt {
				case 1:
					<-ctx.Done()
					return ctx.Err()
				case 2:
					return fmt.Errorf("429: %w", raftonce.RetryAfter(time.Minute, nil))
				case 3:
					panic("boom")
				}
			}
			return world.pass(ctx, e)
		}
	}, func(t *testing.T, b *bubble) {
		leader, _, _ := b.roles()
		began = time.Now()
		emit(t, leader.Node, "slow>e")
		elapse(10 * time.Second)
		emit(t, leader.Node, "quick>e")
		if world.await(t, "quick", "e"); time.Since(began) > 11*time.Second {
			t.Errorf("the only worker was free after %v", time.Since(began))
		}
		elapse(time.Minute)
		world.await(t, "slow", "e")
		if want := []time.Duration{0, 5 * time.Second, 65 * time.Second, 65 * time.Second}; !slices.Equal(times, want) {
			t.Errorf("the attempts began at %v; want %v", times, want)
		}
	})
}

func TestOfTwoLeadersThatHandleAnEffectOnlyOneReportIsRun(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	entered, goOn := make(chan struct{}), make(chan struct{})
	c := startCluster(t, clustertest.Config{
		Service: func(string) raftonce.Service { return newMailer() },
		Configure: func(c *raftonce.Config) {
			c.Effects = func(_ context.Context, e raftonce.Effect) error {
				call := calls.Add(1)
				e.Report(fmt.Append(nil, "report ", call))
				switch call {
				case 1: // it succeeds, but too late
					close(entered)
					<-goOn
				case 2:
					return errors.New("it fails")
				}
				return nil
			}
		},
	})
	submit(t, c.Dial("shop"), "cards>charge", "1")
	harness.Receive(t, "the first call", entered)
	c.MakeLeader(c.IDs(c.Leader())[0])
	awaitNoEffects(t, c.Node(c.Leader()))
	close(goOn)
	must(t, c.CheckReplicas())
	if got := others(listOf(c, "n1")); len(got) != 1 || got[0] == "report 1" || got[0] == "report 2" {
		t.Fatalf("the service has had %q", got)
	}
}

func TestReportPassesAFullBacklogAndOneThatIsTooLargeFailsItsAttempt(t *testing.T) {
	t.Parallel()
	service := newMailer()
	node := startAlone(t, raftonce.Config{
		Service: service, Limits: raftonce.Limits{MaxBacklogBytes: 1, MaxMessageBytes: 100},
		Effects: func(_ context.Context, e raftonce.Effect) error {
			e.Report(fmt.Appendf(nil, "report %s %d", e.Body, e.Attempt))
			if e.Attempt == 1 {
				e.Report(make([]byte, 101))
			}
			return nil
		},
	})
	emit(t, node, "plain a", "plain b")
	awaitNoEffects(t, node)
	must(t, node.ReadStale(func() {}))
	if got, want := others(service), []string{"report a 2", "report b 2"}; !slices.Equal(got, want) {
		t.Fatalf("the service has had %q; want %q", got, want)
	}
}

func TestEffectOnRefusesWhatCannotBeKeptAndKeepsNothingOfIt(t *testing.T) {
	t.Parallel()
	var got error
	service := &list{then: func(c *raftonce.Context, cmd string) ([]byte, error) {
		var lane, size int
		_, _ = fmt.Sscan(cmd, &lane, &size)
		got = c.EffectOn(strings.Repeat("l", lane), make([]byte, size))
		return nil, nil
	}}
	node := startAlone(t, raftonce.Config{Service: service, Limits: raftonce.Limits{MaxMessageBytes: 2000, MaxLaneBytes: 1000}})
	for _, c := range []struct {
		cmd     string
		want    error
		mention string
	}{
		{"0 1", nil, "cannot be empty"},
		{"257 1", raftonce.ErrTooLarge, "a lane's name of 257 bytes"},
		{"1 2001", raftonce.ErrTooLarge, "an effect of 2001 bytes"},
		{"1 873", raftonce.ErrTooLarge, "the limit is 872"},
		{"256 872", nil, ""},
		{"256 0", raftonce.ErrLaneFull, "the limit is 1000"},
	} {
		emit(t, node, c.cmd)
		if (c.mention == "") != (got == nil) || (got != nil && !mentions(got, c.mention)) || (c.want != nil && !errors.Is(got, c.want)) {
			t.Errorf("a name and a body of %s bytes got %v", c.cmd, got)
		}
	}
	if s := node.Status(); s.Effects != 1 || s.Lanes != 1 {
		t.Errorf("%d effects wait in %d lanes", s.Effects, s.Lanes)
	}
}

func TestLanesThatAreStuckLeaveRoomForThoseThatMove(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newMailer(), Limits: raftonce.Limits{MaxLaneBytes: 50_000, MaxTotalLaneBytes: 100_000}})
	fill := func(lane string) (taken int) {
		for ; ; taken++ {
			if _, err := node.Apply(bounded(t), []byte(lane+">"+strings.Repeat("e", 872))); err != nil {
				wantNamed(t, err, "the lane is full")
				return taken
			}
		}
	}
	var taken []int
	for _, lane := range numbered("l", 25) {
		taken = append(taken, fill(lane))
	}
	if want := slices.Concat([]int{50, 24}, slices.Repeat([]int{1}, 20), []int{0, 0, 0}); !slices.Equal(taken, want) {
		t.Fatalf("lanes took %v effects of 1,000 bytes; want %v", taken, want)
	}
}

func TestEffectOfALaneNamesItsServiceInAGroupAndSharesNoID(t *testing.T) {
	t.Parallel()
	effects := make(chan raftonce.Effect, 2)
	both := &list{then: func(c *raftonce.Context, _ string) ([]byte, error) {
		c.Effect(nil)
		return nil, c.EffectOn("lane", nil)
	}}
	emit(t, startAlone(t, raftonce.Config{Service: raftonce.Group(newList(), both), Effects: func(_ context.Context, e raftonce.Effect) error {
		effects <- e
		return nil
	}}), "go")
	a, b := harness.Receive(t, "an effect", effects), harness.Receive(t, "another", effects)
	if a.Service != 1 || b.Service != 1 || a.ID == b.ID || a.Lane+b.Lane != "lane" {
		t.Fatalf("the effects are %+v and %+v", a, b)
	}
}

func TestOnARaftOfYourOwnLanesAndReportsWaitForUpgrade(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		a, service := newAdopter("n1"), newMailer()
		a.cfg.Effects = func(_ context.Context, e raftonce.Effect) error {
			e.Report(append([]byte("report "), e.Body...))
			return nil
		}
		node := a.lead(t, fsm.New(service, quiet))
		_, err := node.Apply(bounded(t), []byte("lane>early"))
		wantNamed(t, err, "call Node.Upgrade")
		emit(t, node, "plain waits")
		if elapse(time.Minute); node.Status().Effects != 1 {
			t.Fatal("an effect with a report has left the state in format 1")
		}
		must(t, node.Upgrade(bounded(t)))
		awaitNoEffects(t, node)
		emit(t, node, "lane>late")
		awaitNoEffects(t, node)
		if got, want := others(service), []string{"report waits", "report late"}; !slices.Equal(got, want) {
			t.Fatalf("the service has had %q; want %q", got, want)
		}
	})
}

func TestStartRefusesBadSettingsOfEffectsAndLinks(t *testing.T) {
	t.Parallel()
	type links = map[string]raftonce.ClientConfig
	sound := raftonce.ClientConfig{Addrs: []string{"127.0.0.1:1"}, Name: "us"}
	for mention, cfg := range map[string]raftonce.Config{
		"Config.EffectWorkers is -1":        {EffectWorkers: -1},
		"Config.EffectTimeout is -1ns":      {EffectTimeout: -1},
		"Config.Limits.MaxLaneBytes is -1":  {Limits: raftonce.Limits{MaxLaneBytes: -1}},
		`Config.Links["b"]: it has no Name`: {Links: links{"b": {Addrs: sound.Addrs}}},
		"Addrs: it is empty":                {Links: links{"b": {Name: "us"}}},
		"Reopen cannot be used":             {Links: links{"b": {Addrs: sound.Addrs, Name: "us", Reopen: true}}},
		"cannot be empty":                   {Links: links{"": sound}},
		"a lane's name of 257 bytes":        {Links: links{strings.Repeat("l", 257): sound}},
		`"a" has the same Name`:             {Links: links{"a": sound, "b": sound}},
	} {
		cfg.ID, cfg.Addr, cfg.Dir, cfg.Service = "n1", "127.0.0.1:0", t.TempDir(), newList()
		_, err := raftonce.Start(cfg)
		wantNamed(t, err, mention)
	}
}

func TestLargeReportsWithNoEndCrowdOutNoCommand(t *testing.T) {
	t.Parallel()
	var reports atomic.Int64
	node := startAlone(t, raftonce.Config{
		Service: stateless(func(c *raftonce.Context, _ []byte) error {
			if c.Origin().Kind != raftonce.FromSession {
				return c.EffectOn(fmt.Sprint(reports.Add(1)), nil)
			}
			return nil
		}),
		Effects: func(_ context.Context, e raftonce.Effect) error {
			e.Report(make([]byte, 520<<10))
			return nil
		},
	})
	client := dial(t, node.Addr())
	emit(t, node, numbered("start", 32)...)
	harness.WaitFor(t, "reports", func() bool { return reports.Load() > 64 })
	submit(t, client, "ping", "")
}

// stateless is a service that only emits.
type stateless func(c *raftonce.Context, cmd []byte) error

func (s stateless) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) { return nil, s(c, cmd) }
func (stateless) Snapshot() (io.WriterTo, error)                          { return strings.NewReader(""), nil }
func (stateless) Restore(io.Reader) error                                 { return nil }

func TestCallOfALanesHandlerWaitsForTheBacklogAsAnyOther(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		var node *raftonce.Node
		a := newAdopter("n1")
		a.cfg.Limits.MaxBacklogBytes = 2000
		a.cfg.Effects = func(ctx context.Context, e raftonce.Effect) error {
			if elapse(time.Second); e.Lane == "" {
				return errors.New("down")
			}
			_, err := node.Apply(ctx, nil)
			return err
		}
		node = a.lead(t, fsm.New(stateless(func(c *raftonce.Context, _ []byte) error {
			c.Effect(make([]byte, 1000))
			return c.EffectOn("poll", nil)
		}), quiet))
		must(t, node.Upgrade(bounded(t)))
		emit(t, node, "start")
		if elapse(time.Minute); node.Status().Effects != 3 {
			t.Errorf("%d effects wait; want two that fill the backlog, and the lane's", node.Status().Effects)
		}
	})
}

func TestReplicasThatHaveWordedAnErrorDifferentlyStillAgreeOnEffects(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clustertest.Config{
		Service: func(id string) raftonce.Service {
			return stateless(func(c *raftonce.Context, cmd []byte) error {
				if len(cmd) == 0 {
					return errors.New("says " + id)
				}
				return c.EffectOn("cards", nil)
			})
		},
		Configure: func(c *raftonce.Config) { c.Effects = new(door).pass },
	})
	client := c.Dial("shop")
	_, err := client.Submit(bounded(t), nil)
	wantNamed(t, err, "says")
	submit(t, client, "charge", "")
	for _, id := range c.IDs() {
		harness.WaitFor(t, "the lane to drain on "+id, func() bool { s := c.Node(id).Status(); return s.Commands == 2 && s.Effects == 0 })
	}
}
