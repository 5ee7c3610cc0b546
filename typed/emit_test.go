package typed_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/typed"
)

type alarm struct {
	Label string
	After time.Duration
	Owner raftonce.SessionID
}

var (
	setAlarm   = typed.NewCommand[alarm, time.Time]("set alarm")
	ringAlarm  = typed.NewCommand[alarm, bool]("ring alarm")
	askRung    = typed.NewQuery[string, int]("times rung")
	askVisits  = typed.NewQuery[struct{}, []string]("visits")
	rangEvent  = typed.NewMessage[alarm]("rang")
	pageEffect = typed.NewMessage[alarm]("page")
)

type alarmState struct {
	Rung   map[string]int
	Unsent int // events that had no subscriber
}

func newAlarms() raftonce.Service {
	return typed.NewService(&alarmState{Rung: map[string]int{}},
		typed.On(setAlarm, func(_ *alarmState, c *raftonce.Context, a alarm) (time.Time, error) {
			a.Owner = c.Origin().Session
			at := c.Now().Add(a.After)
			return at, ringAlarm.Schedule(c, a.Label, at, a)
		}),
		typed.OnOwn(ringAlarm, func(s *alarmState, c *raftonce.Context, a alarm) (bool, error) {
			s.Rung[a.Label]++
			sent, err := rangEvent.Send(c, a.Owner, a)
			if !sent {
				s.Unsent++
			}
			return sent, errors.Join(err, pageEffect.Effect(c, a))
		}),
		typed.OnQuery(askRung, func(s *alarmState, _ *raftonce.QueryContext, label string) (int, error) {
			switch label {
			case "":
				return 0, &raftonce.ServiceError{Code: 400, Message: "no label"}
			case "unsent":
				return s.Unsent, nil
			}
			return s.Rung[label], nil
		}),
	)
}

type visitState struct{ Visits []string }

// visitHandlers note the sessions named "guest".
func visitHandlers() []typed.Handler[visitState] {
	note := func(state *visitState, s raftonce.Session, what string) {
		if s.Name == "guest" {
			state.Visits = append(state.Visits, fmt.Sprint(what, " ", s.ID))
		}
	}
	return []typed.Handler[visitState]{
		typed.OnSessionOpened(func(state *visitState, _ *raftonce.Context, s raftonce.Session) { note(state, s, "opened") }),
		typed.OnSessionEnded(func(state *visitState, _ *raftonce.Context, s raftonce.Session, why raftonce.EndReason) {
			note(state, s, why.String())
		}),
		typed.OnQuery(askVisits, func(state *visitState, _ *raftonce.QueryContext, _ struct{}) ([]string, error) {
			return state.Visits, nil
		}),
	}
}

func newVisits() raftonce.Service { return typed.NewService(new(visitState), visitHandlers()...) }

// An emitRig is a cluster of one, a client, and the effects that were handled.
type emitRig struct {
	*clustertest.Cluster
	ctx     context.Context
	client  *raftonce.Client
	effects chan raftonce.Effect
}

// aloneAndInGroup runs test on a service by itself, and then as the last of a
// group whose first has no queries and whose second knows other ones.
func aloneAndInGroup(t *testing.T, service, other func() raftonce.Service, test func(t *testing.T, r emitRig, position int)) {
	for name, position := range map[string]int{"alone": 0, "in a group": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			r := emitRig{ctx: ctx, effects: make(chan raftonce.Effect, 16)}
			r.Cluster = clustertest.Start(t, clustertest.Config{
				Nodes: 1,
				Service: func(string) raftonce.Service {
					if position == 0 {
						return service()
					}
					return raftonce.Group(typed.NewService(new(visitState)), other(), service())
				},
				Configure: func(cfg *raftonce.Config) {
					cfg.Effects = func(ctx context.Context, effect raftonce.Effect) error {
						select {
						case r.effects <- effect:
							return nil
						case <-ctx.Done():
							return ctx.Err()
						}
					}
				},
			})
			r.client = r.Dial("client")
			test(t, r, position)
		})
	}
}

func (r emitRig) set(t *testing.T, label string, after time.Duration) alarm {
	t.Helper()
	a := alarm{Label: label, After: after, Owner: r.client.Session()}
	if _, err := setAlarm.Submit(r.ctx, r.client, a); err != nil {
		t.Fatal(err)
	}
	return a
}

func (r emitRig) wantRung(t *testing.T, label string, want int) {
	t.Helper()
	if got, err := askRung.Ask(r.ctx, r.client, label); err != nil || got != want {
		t.Errorf("%q: got %d, %v; want %d", label, got, err, want)
	}
}

func nextEmitted[T any](t *testing.T, r emitRig, from <-chan T) (next T) {
	t.Helper()
	select {
	case next = <-from:
	case <-r.ctx.Done():
		t.Fatal("nothing was emitted")
	}
	return next
}

func TestTimerSendsAnEventAndAnEffect(t *testing.T) {
	aloneAndInGroup(t, newAlarms, newVisits, func(t *testing.T, r emitRig, position int) {
		subscription, err := r.client.Subscribe(r.ctx)
		if err != nil {
			t.Fatal(err)
		}
		r.set(t, "later", time.Hour)
		r.set(t, "tea", time.Hour)
		want := r.set(t, "tea", time.Millisecond)

		event := nextEmitted(t, r, subscription.Events())
		if got, err := rangEvent.Decode(event); err != nil || got != want || !rangEvent.Is(event) {
			t.Errorf("the event is %+v, %v; want %+v", got, err, want)
		}
		effect := nextEmitted(t, r, r.effects)
		if got, err := pageEffect.Decode(effect.Body); err != nil || got != want || effect.Service != position {
			t.Errorf("the effect is %+v, %v, of service %d; want %+v of service %d", got, err, effect.Service, want, position)
		}
		for _, other := range [][]byte{event, nil, {200}, effect.Body[:2]} {
			if _, err := pageEffect.Decode(other); err == nil || pageEffect.Is(other) {
				t.Errorf("%q passes for an effect", other)
			}
		}
		r.wantRung(t, "tea", 1)
		r.wantRung(t, "later", 0)
		r.wantRung(t, "unsent", 0)
		if timers := r.Node("n1").Status().Timers; timers != 1 {
			t.Errorf("%d timers are left, want only the later one", timers)
		}
	})
}

func TestSendReportsThatNobodyListens(t *testing.T) {
	aloneAndInGroup(t, newAlarms, newVisits, func(t *testing.T, r emitRig, _ int) {
		r.set(t, "tea", 0)
		nextEmitted(t, r, r.effects)
		r.wantRung(t, "unsent", 1)
	})
}

func TestClientCannotPoseAsATimer(t *testing.T) {
	aloneAndInGroup(t, newAlarms, newVisits, func(t *testing.T, r emitRig, _ int) {
		_, err := ringAlarm.Submit(r.ctx, r.client, alarm{Label: "tea"})
		var refusal *raftonce.ServiceError
		if !errors.As(err, &refusal) || !strings.Contains(refusal.Message, `only a service may send "ring alarm"`) {
			t.Errorf("got %v, want a refusal", err)
		}
		r.wantRung(t, "tea", 0)
	})
}

func TestQueryErrorsReachTheCaller(t *testing.T) {
	aloneAndInGroup(t, newAlarms, newVisits, func(t *testing.T, r emitRig, _ int) {
		var refusal *raftonce.ServiceError
		if _, err := askRung.Ask(r.ctx, r.client, ""); !errors.As(err, &refusal) || refusal.Code != 400 {
			t.Errorf("got %v, want the handler's error", err)
		}
		_, err := typed.NewQuery[int, int]("weather").Ask(r.ctx, r.client, 1)
		if !errors.As(err, &refusal) || !strings.Contains(refusal.Message, `"weather"`) {
			t.Errorf("got %v, want an error that names the unknown query", err)
		}
	})
}

func TestServiceWithNoQueryHandlerIsNoQuerier(t *testing.T) {
	mute := func() raftonce.Service { return typed.NewService(new(visitState)) }
	aloneAndInGroup(t, mute, mute, func(t *testing.T, r emitRig, _ int) {
		if _, err := askRung.Ask(r.ctx, r.client, "tea"); !errors.Is(err, raftonce.ErrNoQuerier) || !errors.Is(err, raftonce.ErrNotApplied) {
			t.Errorf("got %v, want ErrNoQuerier", err)
		}
	})
}

func TestSessionHandlersHearOfOpensAndEnds(t *testing.T) {
	aloneAndInGroup(t, newVisits, newAlarms, func(t *testing.T, r emitRig, _ int) {
		var ids []raftonce.SessionID
		for range 2 {
			cfg := r.ClientConfig("guest")
			cfg.Name = "guest"
			guest, err := raftonce.Dial(r.ctx, cfg)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = guest.Close() }()
			ids = append(ids, guest.Session())
		}
		want := []string{fmt.Sprint("opened ", ids[0]), fmt.Sprint(raftonce.SessionFenced, " ", ids[0]), fmt.Sprint("opened ", ids[1])}
		if got, err := askVisits.Ask(r.ctx, r.client, struct{}{}); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	})
}
