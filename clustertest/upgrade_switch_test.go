package clustertest_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/typed"
)

func orders(items ...string) (all [][]byte) {
	for _, item := range items {
		cmd, _ := typed.NewCommand[Order, int]("order").Encode(Order{item})
		all = append(all, cmd)
	}
	return all
}

func TestCheckUpgradeReportsANewReleaseThatDoesNotOpen(t *testing.T) {
	next := clustertest.Config{Version: 2, Durable: func(string) (raftonce.Service, error) { return nil, errors.New("no such table") }}
	mentions(t, clustertest.CheckUpgrade(shopRelease(1, sell), next, orders("a")...), "no such table")
}

// The migration gives all items one map. A node that restarts after the switch has one for each.
func TestCheckUpgradeTakesSnapshotsAfterTheSwitch(t *testing.T) {
	type Item struct {
		Sold  int
		Extra map[string]int `codec:",omitzero"`
	}
	type Shop struct{ Items map[string]Item }
	service := func() raftonce.Service {
		return typed.NewService(&Shop{Items: map[string]Item{}},
			typed.OnUpgrade(2, func(s *Shop, _ *raftonce.Context) {
				defaults := map[string]int{}
				for name, item := range s.Items {
					s.Items[name] = Item{item.Sold, defaults}
				}
			}),
			onOrder(func(s *Shop, c *raftonce.Context, o Order) (Receipt, error) {
				item := s.Items[o.Item]
				if item.Sold++; c.Version() >= 2 {
					if item.Extra == nil {
						item.Extra = map[string]int{}
					}
					item.Extra["points"]++
				}
				s.Items[o.Item] = item
				return Receipt{item.Sold + item.Extra["points"]}, nil
			}))
	}
	commands := orders("a", "b", "a", "b")
	last := func(restarts bool) string {
		d := clustertest.NewDriver(service(), time.Time{})
		var reply []byte
		for i, cmd := range commands {
			if i == 2 && (d.Upgrade(2) != nil || (restarts && d.Restart(service()) != nil)) {
				t.Fatal("the switch or the restart failed")
			}
			reply, _ = d.Submit(cmd)
		}
		return string(reply)
	}
	if last(false) == last(true) {
		t.Fatal("this release was meant to diverge")
	}
	if clustertest.CheckUpgrade(shopRelease(1, sell), release(2, service), commands...) == nil {
		t.Error("a release passed that diverges on the first restart after the switch")
	}
}

func TestCheckUpgradeFindsACommandThatNoLongerDecodesAfterTheSwitch(t *testing.T) {
	type numbered struct{ Item int }
	retyped := onOrder(func(*Shop, *raftonce.Context, numbered) (Receipt, error) { return Receipt{}, nil }).Since(2)
	mentions(t, clustertest.CheckUpgrade(shopRelease(1, sell), shopRelease(2, sell, retyped), orders("a", "b")...), "command 0", "cannot read")
}

func TestCheckUpgradeFindsATimerThatNoLongerDecodesAfterTheSwitch(t *testing.T) {
	type (
		byName   struct{ Item string }
		byNumber struct{ Item int }
	)
	oldExpire, newExpire := typed.NewCommand[byName, int]("expire"), typed.NewCommand[byNumber, int]("expire")
	order := onOrder(func(s *Shop, c *raftonce.Context, o Order) (Receipt, error) {
		if c.Version() >= 2 {
			return Receipt{}, newExpire.Schedule(c, o.Item, c.Now().Add(time.Hour), byNumber{1})
		}
		return Receipt{}, oldExpire.Schedule(c, o.Item, c.Now().Add(time.Hour), byName(o))
	})
	onOld := typed.OnOwn(oldExpire, func(*Shop, *raftonce.Context, byName) (int, error) { return 0, nil })
	onNew := typed.OnOwn(newExpire, func(*Shop, *raftonce.Context, byNumber) (int, error) { return 0, nil }).Since(2)
	mentions(t, clustertest.CheckUpgrade(shopRelease(1, order, onOld), shopRelease(2, order, onOld, onNew), orders("a")...), "expire")
}

func TestCheckUpgradeFindsStateThatGoingBackLoses(t *testing.T) {
	type Audited struct {
		Items map[string]Item
		Audit []string
	}
	audit := typed.NewQuery[int, []string]("audit")
	old := release(1, func() raftonce.Service {
		return typed.NewService(&Audited{Items: map[string]Item{}},
			typed.OnQuery(audit, func(s *Audited, _ *raftonce.QueryContext, _ int) ([]string, error) { return s.Audit, nil }),
			onOrder(func(s *Audited, c *raftonce.Context, o Order) (Receipt, error) {
				s.Audit = append(s.Audit, o.Item)
				return (&Shop{s.Items}).order(c, o)
			}))
	})
	query, _ := audit.Encode(0)
	old.Queries = [][]byte{query}
	// The new release has no Audit, so an old node that gets its snapshot answers unlike the other old nodes.
	mentions(t, clustertest.CheckUpgrade(old, shopRelease(2, sell), orders("a", "b")...), "on going back", "Audited.Audit")
}

func TestCheckUpgradeAlwaysFindsAMigrationThatGoesByAMapsOrder(t *testing.T) {
	next := shopRelease(2, sell, typed.OnUpgrade(2, func(s *Shop, _ *raftonce.Context) {
		for i, name := range slices.Collect(maps.Keys(s.Items)) {
			s.Items[name] = Item{i}
		}
	}))
	const tries = 20
	passed := 0
	for range tries {
		if clustertest.CheckUpgrade(shopRelease(1, sell), next, orders("a", "b")...) == nil {
			passed++
		}
	}
	if passed > 0 {
		t.Errorf("it passed %d times in %d", passed, tries)
	}
}

func TestCheckUpgradesAdviceFitsAStrictHandler(t *testing.T) {
	t.Run("the new release becomes strict", func(t *testing.T) {
		err := clustertest.CheckUpgrade(shopRelease(1, sell), shopRelease(2, sell.Strict()), shopCommands()...)
		if mentions(t, err, "Order.Gift"); err != nil && strings.Contains(err.Error(), "keep its handler") {
			t.Errorf("the handler has been kept: %v", err)
		}
	})
	t.Run("a strict command gains a field", func(t *testing.T) {
		type first = Order
		type Order struct {
			Item string
			Gift bool `codec:",omitzero"`
		}
		gift := onOrder(func(s *Shop, c *raftonce.Context, o Order) (Receipt, error) { return s.order(c, first{o.Item}) }).Strict()
		mentions(t, clustertest.CheckUpgrade(shopRelease(1, sell.Strict()), shopRelease(2, gift), shopCommands()...), "Order.Gift")
	})
}

func TestCheckUpgradeDoesNotBlameAFieldThatIsNotStored(t *testing.T) {
	type Item struct {
		Sold   int
		Buyers map[string]bool
	}
	type Shop struct {
		served int `codec:"-"` // for a metric
		Items  map[string]Item
	}
	next := release(2, func() raftonce.Service {
		return typed.NewService(&Shop{Items: map[string]Item{}}, onOrder(func(s *Shop, c *raftonce.Context, o Order) (Receipt, error) {
			item, known := s.Items[o.Item]
			if s.served++; !known {
				item.Buyers = map[string]bool{}
			}
			if item.Sold++; c.Version() >= 2 {
				item.Buyers["someone"] = true
			}
			s.Items[o.Item] = item
			return Receipt{item.Sold}, nil
		}))
	})
	mentions(t, clustertest.CheckUpgrade(shopRelease(1, sell), next, orders("a", "a")...), "Item.Buyers")
}

func TestCheckUpgradesAdviceFitsARenamedField(t *testing.T) {
	type Receipt struct{ Count int }
	next := shopRelease(2, onOrder(func(s *Shop, c *raftonce.Context, o Order) (Receipt, error) {
		r, err := s.order(c, o)
		return Receipt{r.Sold}, err
	}))
	err := clustertest.CheckUpgrade(shopRelease(1, sell), next, orders("a")...)
	if err == nil || strings.Contains(err.Error(), "omitzero") {
		t.Errorf("got %v; want to be told to keep the name Sold", err)
	}
}

// In a rolling restart, a node runs commands between its old snapshot and the switch.
func TestCheckUpgradeMakesTheSwitchLaterThanTheOldSnapshot(t *testing.T) {
	type Totalled struct {
		Items map[string]Item
		Total int
	}
	service := func() raftonce.Service {
		return typed.NewService(&Totalled{Items: map[string]Item{}},
			typed.OnUpgrade(2, func(s *Totalled, _ *raftonce.Context) {
				if s.Total == 0 { // as after an old snapshot
					for _, item := range s.Items {
						s.Total += item.Sold
					}
				}
			}),
			onOrder(func(s *Totalled, c *raftonce.Context, o Order) (Receipt, error) {
				r, err := (&Shop{s.Items}).order(c, o)
				if s.Total++; c.Version() >= 2 {
					r.Sold = s.Total
				}
				return r, err
			}))
	}
	commands := orders("a", "b", "a")
	last := func(first raftonce.Service) string {
		d := clustertest.NewDriver(first, time.Time{})
		_, err := d.Submit(commands[0])
		err = errors.Join(err, d.Restart(service()))
		_, second := d.Submit(commands[1])
		if err := errors.Join(err, second, d.Upgrade(2)); err != nil {
			t.Fatal(err)
		}
		reply, _ := d.Submit(commands[2])
		return string(reply)
	}
	if last(service()) == last(shopRelease(1, sell).Service("n1")) {
		t.Fatal("this release was meant to diverge")
	}
	mentions(t, clustertest.CheckUpgrade(shopRelease(1, sell), release(2, service), commands...), "from an old snapshot", "Totalled.Total")
}
