package clustertest_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/typed"
)

var (
	order   = typed.NewCommand[string, struct{}]("order")
	charge  = typed.NewMessage[string]("charge")
	charged = typed.NewCommand[string, struct{}]("charged")
	ship    = typed.NewCommand[string, struct{}]("ship")
)

// shop charges for an order, and then has a warehouse ship it.
type shop struct{ Shipped, ShippedBy string }

func newShop(s *shop) raftonce.Service {
	return typed.NewService(s,
		typed.On(order, func(_ *shop, c *raftonce.Context, item string) (struct{}, error) {
			return struct{}{}, charge.EffectOn(c, "cards", item)
		}),
		typed.OnOwn(charged, func(_ *shop, c *raftonce.Context, item string) (struct{}, error) {
			return struct{}{}, ship.EffectOn(c, "warehouse", item)
		}),
		typed.On(ship, func(s *shop, c *raftonce.Context, item string) (struct{}, error) {
			s.Shipped, s.ShippedBy = item, c.Origin().Link
			return struct{}{}, nil
		}))
}

func submitOrder(d *clustertest.Driver, item string) error {
	cmd, _ := order.Encode(item)
	_, err := d.Submit(cmd)
	return err
}

func ExampleDriver_Receive() {
	var warehouse shop
	front, back := clustertest.NewDriver(newShop(new(shop)), time.Now()), clustertest.NewDriver(newShop(&warehouse), time.Now())
	_ = submitOrder(front, "tea")

	effect := front.Effects()[0] // play the handler
	item, _ := charge.Decode(effect.Body)
	_ = charged.Report(effect, item)
	_ = front.Advance(0)

	message := front.Effects()[0] // and the link
	_, err := back.Receive("shop", message.Body)
	fmt.Println(effect.Lane, message.Lane, warehouse, err)
	// Output: cards warehouse {tea shop} <nil>
}

func TestDriverSaysWhenAReportCannotReachTheService(t *testing.T) {
	d := clustertest.NewDriver(newShop(new(shop)), time.Now())
	for mention, report := range map[string]func(raftonce.Effect) error{
		"too late": func(e raftonce.Effect) error { return errors.Join(d.Advance(0), charged.Report(e, "tea")) },
		"a report of 2097152 bytes": func(e raftonce.Effect) error {
			e.Report(make([]byte, 2<<20))
			return nil
		},
	} {
		if err := errors.Join(submitOrder(d, "tea"), report(d.Effects()[0])); err != nil {
			t.Fatal(err)
		}
		if err := d.Advance(0); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v; want %q", err, mention)
		}
	}
}

func TestDriversLaneFillsUntilItsEffectsAreCollectedThoughItRestarts(t *testing.T) {
	d, large := clustertest.NewDriver(newShop(new(shop)), time.Now()), strings.Repeat("x", 1_000_000)
	taken := 0
	for ; submitOrder(d, large) == nil; taken++ {
		if err := d.Restart(newShop(new(shop))); err != nil {
			t.Fatal(err)
		}
	}
	if first, again := len(d.Effects()), len(d.Effects()); taken != 4 || first != 4 || again != 0 {
		t.Fatalf("the lane took %d effects, and gave %d and then %d", taken, first, again)
	}
	if err := submitOrder(d, large); err != nil {
		t.Fatal(err)
	}
}

func TestNeitherAClientNorALinkCanPassForAReport(t *testing.T) {
	d := clustertest.NewDriver(newShop(new(shop)), time.Now())
	forged, _ := charged.Encode("tea")
	_, byClient := d.Submit(forged)
	_, byLink := d.Receive("other", forged)
	if byClient == nil || byLink == nil || len(d.Effects()) > 0 {
		t.Fatalf("a client got %v, and a link %v", byClient, byLink)
	}
}

func TestReportComesBeforeATimerThatIsDueLaterWhoeverSpeaks(t *testing.T) {
	var paid bool
	d := clustertest.NewDriver(typed.NewService(new(shop),
		typed.On(order, func(_ *shop, c *raftonce.Context, item string) (struct{}, error) {
			return struct{}{}, errors.Join(ship.Schedule(c, "timeout", c.Now().Add(time.Minute), item), charge.EffectOn(c, "cards", item))
		}),
		typed.OnOwn(charged, func(_ *shop, c *raftonce.Context, _ string) (struct{}, error) {
			paid = c.Cancel("timeout")
			return struct{}{}, nil
		})), time.Now())
	err := submitOrder(d, "tea")
	effect := d.Effects()[0]
	if err = errors.Join(err, d.As("bob"), charged.Report(effect, "tea"), d.Advance(time.Hour)); err != nil || !paid {
		t.Fatalf("paid in time: %t; the error is %v", paid, err)
	}
}

func TestSimulatedPairCarriesTheUsersLanesReportsAndLinks(t *testing.T) {
	var shipped atomic.Bool
	report := clustertest.Simulate(t, clustertest.Config{
		Links: []string{"warehouse"},
		Service: func(string) raftonce.Service {
			s := new(shop)
			return watchedShop{newShop(s), s}
		},
		Configure: func(c *raftonce.Config) {
			c.Effects = func(_ context.Context, e raftonce.Effect) error { return charged.Report(e, e.Lane) }
		},
		Invariant: func(service raftonce.Service) error {
			if s := service.(watchedShop).state; *s == (shop{"cards", "warehouse"}) {
				shipped.Store(true)
			} else if *s != (shop{}) {
				return fmt.Errorf("it has shipped %+v", *s)
			}
			return nil
		},
	}, clustertest.Schedule{Duration: time.Second, Command: func(*rand.Rand) []byte {
		cmd, _ := order.Encode("tea")
		return cmd
	}})
	if !shipped.Load() || report.Checked["linked messages"] == 0 || report.Checked["reports"] == 0 {
		t.Fatalf("shipped: %t; checked: %v", shipped.Load(), report.Checked)
	}
}

type watchedShop struct {
	raftonce.Service
	state *shop
}
