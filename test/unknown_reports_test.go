package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/typed"
	"github.com/raftonce/raftonce/web"
)

func waitingReports(t *testing.T, attempts *sync.Map) *clustertest.Cluster {
	c := startCluster(t, clustertest.Config{
		Service: func(string) raftonce.Service { return &gated{newMailer()} },
		Configure: func(cfg *raftonce.Config) {
			if cfg.ServiceVersion = 1; cfg.ID == "n1" {
				cfg.ServiceVersion, cfg.Effects = 2, func(_ context.Context, e raftonce.Effect) error {
					if attempts.Store(e.Lane, e.Attempt); e.Lane == "down" {
						return errors.New("502")
					}
					e.Report([]byte("new"))
					return nil
				}
			}
		},
	})
	c.MakeLeader("n1")
	return c
}

func awaitStuck(t *testing.T, attempts *sync.Map, lanes ...string) {
	for _, lane := range lanes {
		harness.WaitFor(t, "nine attempts", func() bool { n, _ := attempts.Load(lane); return n != nil && n.(int) > 8 })
	}
}

// awaitStatusUnderN1 looks more than once, because a busy machine can cost n1 the lead.
func awaitStatusUnderN1(t *testing.T, c *clustertest.Cluster, what string, holds func(*admin.Report) bool) {
	t.Helper()
	var last string
	defer func() { t.Log("the last status had", last) }()
	harness.WaitFor(t, what, func() bool {
		c.MakeLeader("n1")
		report, err := toolFor(c).Survey(bounded(t))
		if err != nil {
			last = fmt.Sprint("the error ", err)
			return false
		}
		last = fmt.Sprintf("the problems %q, and the warnings %q", report.Problems, report.Warnings)
		return holds(report)
	})
}

func TestAReportThatWaitsHidesNoOtherStuckLane(t *testing.T) {
	t.Parallel()
	var attempts sync.Map
	c := waitingReports(t, &attempts)
	emit(t, c.Node("n1"), "bank>a", "down>b")
	awaitStuck(t, &attempts, "bank", "down")
	awaitStatusUnderN1(t, c, "a status that counts both lanes, and has the error of the second", func(report *admin.Report) bool {
		return strings.Contains(fmt.Sprint(report.Problems), "502") && report.View.StuckLanes == 2
	})
}

// A handler has acted, and then returns an error that wraps ErrUnknownCommand. That uses up a key.
func TestWebInvitesNoRepeatOfAnUnknownCommandThatHasActed(t *testing.T) {
	t.Parallel()
	s := new(till)
	node := startAlone(t, raftonce.Config{Service: typed.NewService(s, typed.On(tillSend, func(s *till, _ *raftonce.Context, n int) (int, error) {
		s.Total += n
		return 0, fmt.Errorf("step 2: %w", raftonce.ErrUnknownCommand)
	}))})
	handler := web.Command(dial(t, node.Addr()), tillSend, web.OptionalKey())
	for range 3 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader("100")))
		if w.Header().Get("Retry-After") == "" {
			break
		}
	}
	if total := totalOf(t, node, s); total != 100 {
		t.Errorf("a caller that obeys Retry-After has made %d of one 100", total)
	}
}

// One report is skipped, one is known, and the state goes back to when all waited.
func TestUnknownReportsWithASkipAndARestore(t *testing.T) {
	t.Parallel()
	var attempts atomic.Int64
	var first atomic.Pointer[string]
	cfg := raftonce.Config{ServiceVersion: 1, Effects: func(_ context.Context, e raftonce.Effect) error {
		attempts.Add(1)
		if string(e.Body) == "new1" {
			first.Store(&e.ID)
		}
		e.Report(e.Body)
		return nil
	}}
	l := newMailer()
	c := startCluster(t, clustertest.Config{Service: func(id string) raftonce.Service {
		if id == "n1" {
			return &gated{l}
		}
		return &gated{newMailer()}
	}, Configure: func(c *raftonce.Config) { c.ServiceVersion, c.Effects = 1, cfg.Effects }})
	c.MakeLeader("n1")
	node := c.Node("n1")
	emit(t, node, "a>old0", "a>new1", "a>old2", "a>new3", "a>old4")
	harness.WaitFor(t, "attempts", func() bool { return attempts.Load() > 3 })
	saved := takeBackup(t, node)
	must(t, toolFor(c).Skip(bounded(t), *first.Load()))
	harness.WaitFor(t, "the next to wait", func() bool { return node.Status().Effects == 2 })
	if got := fmt.Sprint(others(l)); got != "[old0 old2]" {
		t.Errorf("after the skip, the reports are %s", got)
	}
	must(t, c.CheckReplicas())
	again := newMailer()
	cfg.ID, cfg.Addr, cfg.Dir, cfg.Service, cfg.Logger, cfg.ServiceVersion = "restored", "127.0.0.1:0", t.TempDir(), &gated{again}, quiet, 2
	must(t, raftonce.Restore(cfg, bytes.NewReader(saved), nil))
	awaitNoEffects(t, startAlone(t, cfg))
	if got := fmt.Sprint(others(again)); got != "[old0 new1 old2 new3 old4]" {
		t.Errorf("after the restore, the reports are %s", got)
	}
}

// gatedShelf emits on a lane, and stores the reports that it knows.
type gatedShelf struct{ *shelf }

func (g gatedShelf) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	if lane, body, emits := strings.Cut(string(cmd), ">"); emits {
		return nil, c.EffectOn(lane, []byte(body))
	}
	if strings.HasPrefix(string(cmd), "new") && c.Version() < 2 {
		return nil, raftonce.ErrUnknownCommand
	}
	return g.shelf.Apply(c, cmd)
}

func TestUnknownReportsOnDiskThroughPowerCuts(t *testing.T) {
	t.Parallel()
	var upgraded atomic.Bool
	var refused atomic.Int64
	c := clustertest.Start(t, clustertest.Config{
		Durable: func(dir string) (raftonce.Service, error) { s, err := openShelf(dir); return gatedShelf{s}, err },
		State:   func(s raftonce.Service) string { return fmt.Sprint(s.(gatedShelf).all()) },
		Configure: func(cfg *raftonce.Config) {
			if cfg.ServiceVersion = 1; upgraded.Load() {
				cfg.ServiceVersion = 2
			}
			cfg.Effects = func(_ context.Context, e raftonce.Effect) error {
				if refused.Add(int64(e.Attempt - 1)); !strings.HasPrefix(string(e.Body), "quiet") {
					e.Report(e.Body)
				}
				return nil
			}
		},
	})
	client := c.Dial("client")
	var cmds, want []string
	for i := range 40 {
		body := fmt.Sprint([]string{"quiet", "old", "quiet", "quiet", "new"}[i%5], i)
		if cmds = append(cmds, "hook>"+body); !strings.HasPrefix(body, "quiet") {
			want = append(want, body)
		}
	}
	acceptAll(t, client, cmds)
	must(t, client.Flush(bounded(t)))
	harness.WaitFor(t, "a second attempt", func() bool { return refused.Load() > 0 })
	c.Snapshot("n1")
	c.CutPower(c.IDs()...)
	for _, id := range c.IDs() {
		c.Restart(id)
	}
	upgraded.Store(true)
	for _, id := range c.IDs() {
		c.AwaitReady(id)
		c.CutPower(id)
		c.Restart(id)
		c.AwaitReady(id)
	}
	awaitNoEffects(t, c.Node(c.Leader()))
	must(t, c.CheckReplicas())
	for _, id := range c.IDs() {
		var got []string
		s := c.Service(id).(gatedShelf)
		must(t, c.Node(id).Read(bounded(t), func() { got = s.all() }))
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s has the reports %q", id, got)
		}
	}
}

// The manual has the operator wait for a status with no problem, before each next node.
func TestRolloutCanGoOnWhileAReportWaitsForTheSwitch(t *testing.T) {
	t.Parallel()
	var handled atomic.Int64
	c := startCluster(t, clustertest.Config{
		Service: func(string) raftonce.Service {
			return typed.NewService(new(till), typed.OnOwn(tillCredit, (*till).credit).Since(2),
				typed.On(tillSend, func(_ *till, c *raftonce.Context, _ int) (int, error) { return 0, c.EffectOn("bank", nil) }))
		},
		Configure: func(cfg *raftonce.Config) {
			if cfg.ServiceVersion = 1; cfg.ID == "n1" {
				cfg.ServiceVersion, cfg.Effects = 2, func(_ context.Context, e raftonce.Effect) error { handled.Add(1); return tillCredit.Report(e, 1) }
			}
		},
	})
	c.MakeLeader("n1")
	_, err := tillSend.Submit(bounded(t), c.Dial("client"), 1)
	must(t, err)
	harness.WaitFor(t, "nine attempts", func() bool { return handled.Load() > 8 })
	awaitStatusUnderN1(t, c, "a status with the warning, and no problem", func(report *admin.Report) bool {
		return len(report.Problems) == 0 && strings.Contains(fmt.Sprint(report.Warnings), "finish the rollout")
	})
}

func TestDriverKeepsAnUnknownReportThoughALaterEffectIsHandled(t *testing.T) {
	t.Parallel()
	s := new(till)
	d := clustertest.NewDriver(typed.NewService(s, typed.OnOwn(tillCredit, (*till).credit).Since(2),
		typed.On(tillSend, func(_ *till, c *raftonce.Context, _ int) (int, error) {
			return 0, errors.Join(c.EffectOn("bank", []byte("first")), c.EffectOn("bank", []byte("second")))
		})), time.Time{})
	cmd, _ := tillSend.Encode(1)
	_, err := d.Submit(cmd)
	must(t, err)
	for round := range 2 {
		for _, e := range d.Effects() {
			if string(e.Body) == "first" {
				must(t, tillCredit.Report(e, 100))
			}
		}
		if err := d.Advance(0); (err != nil) != (round == 0) {
			t.Errorf("round %d has the error %v", round, err)
		}
		if round == 0 {
			must(t, d.Upgrade(2))
		}
	}
	if s.Total != 100 {
		t.Errorf("the report has come to %d, and %d effects wait", s.Total, len(d.Effects()))
	}
}

// One record finishes an effect with all before it, whose own records it has replaced in the inbox.
func TestReportHasTheRoomOfAllThatItsRecordFinishes(t *testing.T) {
	t.Parallel()
	var refused error
	var last atomic.Pointer[raftonce.Effect]
	node := startAlone(t, raftonce.Config{Limits: raftonce.Limits{MaxLaneBytes: 1000}, Service: &list{then: func(c *raftonce.Context, cmd string) ([]byte, error) {
		if cmd == "report" {
			refused = c.EffectOn("lane", make([]byte, 200))
			return nil, nil
		}
		return nil, errors.Join(c.EffectOn("lane", make([]byte, 700)), c.EffectOn("lane", []byte("last")))
	}}, Effects: func(_ context.Context, e raftonce.Effect) error {
		last.CompareAndSwap(nil, &e)
		return errors.New("the test writes the record")
	}})
	emit(t, node, "go")
	harness.WaitFor(t, "an attempt", func() bool { return last.Load() != nil })
	era, _, _ := strings.Cut(last.Load().ID, "-")
	position := wire.Position{Number: 2, Emitted: last.Load().Emitted.UnixNano()}
	mixed, _ := strconv.ParseUint(era, 16, 64)
	position.Era = mixed ^ uint64(position.Emitted)
	record := &wire.Handled{Lane: "lane", Position: position, Outcome: wire.Reported, Report: []byte("report")}
	must(t, node.Raft().Apply(harness.Entry(&wire.Entry{Records: []wire.Record{record}}), patience).Error())
	if waiting := node.Status().Effects; refused != nil || waiting != 1 {
		t.Errorf("%d effects wait, and the report has got the error %v", waiting, refused)
	}
}
