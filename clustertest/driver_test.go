package clustertest_test

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
)

// echo lists what it gets, and offers all but the first byte again. It refuses
// "!", and offers "*" for ever.
type echo struct{ list }

func (e *echo) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	switch {
	case string(cmd) == "!":
		return nil, &raftonce.ServiceError{Code: 7, Message: "too loud"}
	case string(cmd) == "*":
		c.Offer(cmd)
	case len(cmd) > 1:
		c.Offer(cmd[1:])
	}
	return e.list.Apply(c, cmd)
}

func TestDriverCarriesOffersAndTimeAcrossARestart(t *testing.T) {
	start := time.Date(2031, 5, 1, 9, 0, 0, 0, time.UTC)
	d, second := clustertest.NewDriver(new(echo), start), new(echo)
	if reply, err := d.Submit([]byte("abc")); string(reply) != "1" || err != nil {
		t.Fatalf("got %q, %v", reply, err)
	}
	if err := errors.Join(d.Restart(second), d.Advance(48*time.Hour)); err != nil {
		t.Fatal(err)
	}
	if want := []string{"abc", "bc", "c"}; !slices.Equal(second.Items, want) {
		t.Errorf("the service got %q, want %q", second.Items, want)
	}
	if reply, err := d.Submit([]byte("d")); string(reply) != "4" || err != nil {
		t.Errorf("two days later, got %q, %v", reply, err)
	}
	if want := start.Add(48 * time.Hour); !d.Now().Equal(want) {
		t.Errorf("the time is %v, want %v", d.Now(), want)
	}
}

// alarm lists the time, an hour after each command.
type alarm struct{ list }

func (a *alarm) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	if c.Origin().Kind == raftonce.FromTimer {
		return a.list.Apply(c, []byte(c.Now().Format(time.TimeOnly)))
	}
	c.Schedule(string(cmd), c.Now().Add(time.Hour), nil)
	return nil, nil
}

func TestDriverFiresATimerWhenItsClockGetsThere(t *testing.T) {
	service := new(alarm)
	d := clustertest.NewDriver(service, time.Time{})
	_, err := d.Submit([]byte("wake"))
	if err := errors.Join(err, d.Advance(time.Hour-1)); err != nil || len(service.Items) > 0 {
		t.Fatalf("just before the hour, the service has %q: %v", service.Items, err)
	}
	if err := d.Advance(1); err != nil || !slices.Equal(service.Items, []string{"01:00:00"}) {
		t.Errorf("on the hour, the service has %q: %v", service.Items, err)
	}
}

func TestDriverReportsWhatGoesWrong(t *testing.T) {
	d := clustertest.NewDriver(new(echo), time.Time{})
	var refusal *raftonce.ServiceError
	if _, err := d.Submit([]byte("!")); !errors.As(err, &refusal) || refusal.Code != 7 {
		t.Errorf("a refused command: %v", err)
	}
	if _, err := d.Submit(make([]byte, 2<<20)); !errors.Is(err, raftonce.ErrTooLarge) || !errors.Is(err, raftonce.ErrNotApplied) {
		t.Errorf("a huge command: %v", err)
	}
	mentions(t, d.Advance(-time.Second), "never decreases")
	for _, test := range [][2]string{{"a!", "too loud"}, {"*", "still emitting"}} {
		if _, err := d.Submit([]byte(test[0])); err != nil {
			t.Fatal(err)
		}
		mentions(t, d.Advance(0), test[1])
	}

	_, err := clustertest.NewDriver(fragile{newSet()}, time.Time{}).Submit([]byte("list"))
	mentions(t, err, "out of ink")
}

func TestDriverKeepsAnUnheardErrorAcrossARestart(t *testing.T) {
	d := clustertest.NewDriver(new(echo), time.Time{})
	_, offered := d.Submit([]byte("a!"))
	_, delivered := d.Submit([]byte("b"))
	if err := errors.Join(offered, delivered, d.Restart(new(echo))); err != nil {
		t.Fatal(err)
	}
	mentions(t, d.Advance(0), "too loud")
}

func TestDriverRefusesATimeThatTheLogCannotHold(t *testing.T) {
	start := time.Date(2031, 5, 1, 9, 0, 0, 0, time.UTC)
	d := clustertest.NewDriver(new(echo), start)
	mentions(t, d.Advance(math.MaxInt64), "2262")
	if !d.Now().Equal(start) {
		t.Errorf("the time is %v, want %v", d.Now(), start)
	}
	if now := clustertest.NewDriver(new(echo), start.AddDate(7000, 0, 0)).Now(); now.Year() != 2262 {
		t.Errorf("a driver for the year 9031 starts at %v", now)
	}
}
