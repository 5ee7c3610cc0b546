package clustertest_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/typed"
)

// Release 1 of a shop.
type (
	Shop    struct{ Items map[string]Item }
	Item    struct{ Sold int }
	Order   struct{ Item string }
	Receipt struct{ Sold int }
)

func (s *Shop) order(_ *raftonce.Context, o Order) (Receipt, error) {
	if o.Item == "" {
		return Receipt{}, &raftonce.ServiceError{Code: 400, Message: "no item"}
	}
	s.Items[o.Item] = Item{s.Items[o.Item].Sold + 1}
	return Receipt{s.Items[o.Item].Sold}, nil
}

func onOrder[S, C, R any](handle func(*S, *raftonce.Context, C) (R, error)) typed.Handler[S] {
	return typed.On(typed.NewCommand[C, R]("order"), handle)
}

func release(version uint64, service func() raftonce.Service) clustertest.Config {
	cfg := of(service)
	cfg.Version = version
	return cfg
}

func shopRelease(version uint64, with ...typed.Handler[Shop]) clustertest.Config {
	return release(version, func() raftonce.Service { return typed.NewService(&Shop{Items: map[string]Item{}}, with...) })
}

var (
	sell    = onOrder((*Shop).order)
	count   = typed.NewCommand[int, int]("count")
	onCount = typed.On(count, func(s *Shop, _ *raftonce.Context, _ int) (int, error) { return len(s.Items), nil })
)

func shopCommands() [][]byte {
	type giftOrder struct {
		Item string
		Gift bool
	}
	var all [][]byte
	for _, item := range []string{"a", "b", "", "a", "c"} {
		cmd, _ := typed.NewCommand[Order, int]("order").Encode(Order{item})
		all = append(all, cmd)
	}
	counting, _ := count.Encode(0)
	gift, _ := typed.NewCommand[giftOrder, int]("order").Encode(giftOrder{"b", true})
	return append(all, counting, gift)
}

// ledger is a plain service, whose second release has a map that its Restore leaves nil.
type ledger struct {
	Sum    int
	Seen   map[string]int `json:",omitempty"`
	second bool
}

func (l *ledger) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	if l.Sum += len(cmd); l.second && c.Version() >= 2 {
		l.Seen["commands"]++
	}
	return json.Marshal(l.Sum)
}

func (l *ledger) Snapshot() (io.WriterTo, error) {
	state, err := json.Marshal(l)
	return bytes.NewReader(state), err
}

func (l *ledger) Restore(r io.Reader) error {
	*l = ledger{second: l.second}
	err := json.NewDecoder(r).Decode(l)
	if !l.second {
		l.Seen = nil // which that release does not have
	}
	return err
}

func replyGainsAField() clustertest.Config {
	type Receipt struct{ Sold, Fee int }
	return shopRelease(2, onOrder(func(s *Shop, c *raftonce.Context, o Order) (Receipt, error) {
		r, err := s.order(c, o)
		return Receipt{Sold: r.Sold}, err
	}))
}

func replyDoesNotWait() clustertest.Config {
	type Receipt struct {
		Sold int
		Fee  int `codec:",omitzero"`
	}
	return shopRelease(2, onOrder(func(s *Shop, c *raftonce.Context, o Order) (Receipt, error) {
		r, err := s.order(c, o)
		return Receipt{r.Sold, r.Sold - 1}, err
	}))
}

func commandGainsAField() clustertest.Config {
	type first = Order
	type Order struct{ Item, Note string }
	return shopRelease(2, onOrder(func(s *Shop, c *raftonce.Context, o Order) (Receipt, error) { return s.order(c, first{o.Item}) }))
}

func commandIsHeededEarly() clustertest.Config {
	type first = Order
	type Order struct {
		Item string
		Gift bool `codec:",omitzero"`
	}
	return shopRelease(2, onOrder(func(s *Shop, c *raftonce.Context, o Order) (Receipt, error) {
		if o.Gift {
			return Receipt{}, nil
		}
		return s.order(c, first{o.Item})
	}))
}

// itemGainsAMap makes it for new items only. With migrates, it makes it for all at the switch.
func itemGainsAMap(migrates bool) clustertest.Config {
	type Item struct {
		Sold   int
		Buyers map[string]bool
	}
	type Shop struct{ Items map[string]Item }
	return release(2, func() raftonce.Service {
		return typed.NewService(&Shop{Items: map[string]Item{}},
			typed.OnUpgrade(2, func(s *Shop, _ *raftonce.Context) {
				for name, item := range s.Items {
					if migrates {
						s.Items[name] = Item{item.Sold, map[string]bool{}}
					}
				}
			}),
			onOrder(func(s *Shop, c *raftonce.Context, o Order) (Receipt, error) {
				item, known := s.Items[o.Item]
				if o.Item == "" {
					return Receipt{}, &raftonce.ServiceError{Code: 400, Message: "say which item you want"}
				} else if !known {
					item.Buyers = map[string]bool{}
				}
				if item.Sold++; c.Version() >= 2 {
					item.Buyers["someone"] = true
				}
				s.Items[o.Item] = item
				return Receipt{item.Sold}, nil
			}))
	})
}

func stateIsRenamed() clustertest.Config {
	type first = Shop
	type Shop struct{ Stock map[string]Item }
	return release(2, func() raftonce.Service {
		return typed.NewService(&Shop{Stock: map[string]Item{}},
			onOrder(func(s *Shop, c *raftonce.Context, o Order) (Receipt, error) { return (&first{s.Stock}).order(c, o) }))
	})
}

var readsTheClock = typed.On(count, func(*Shop, *raftonce.Context, int) (int, error) { return time.Now().Nanosecond(), nil }).Since(2)

func TestCheckUpgradeSaysWhatWouldGoWrongAndWhatToDo(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		next  clustertest.Config
		wants []string
	}{
		"a reply gains a field":     {replyGainsAField(), []string{"in a mixed cluster", "command 0", `the reply to "order"`, "tag Receipt.Fee omitzero"}},
		"a reply does not wait":     {replyDoesNotWait(), []string{"command 3", "Receipt.Fee", "leave it zero until Context.Version is 2"}},
		"a command gains a field":   {commandGainsAField(), []string{"command 0", "ErrKeyReused", "tag Order.Note omitzero"}},
		"a field is heeded early":   {commandIsHeededEarly(), []string{"command 6", "cannot see Order.Gift"}},
		"a command does not wait":   {shopRelease(2, sell, onCount), []string{"command 5", "give its handler Since(2)"}},
		"and the version is as was": {shopRelease(1, sell, onCount), []string{"Since(2)", "give the new release that Version"}},
		"a command is dropped":      {shopRelease(2, onCount.Since(2)), []string{"command 0", "keep its handler"}},
		"an element gains a map":    {itemGainsAMap(false), []string{"from an old snapshot", "Item.Buyers", "typed.OnUpgrade"}},
		"a field is renamed":        {stateIsRenamed(), []string{"on going back", "Shop.Items"}},
		"version 2 reads the clock": {shopRelease(2, sell, readsTheClock), []string{"at version 2", "not deterministic", "command 5"}},
		"the version goes down":     {shopRelease(0, sell), []string{"a version cannot go down"}},
		"no service":                {clustertest.Config{}, []string{"Config.Service is nil"}},
		"an error's code changes": {
			shopRelease(2, onOrder(func(s *Shop, c *raftonce.Context, o Order) (Receipt, error) {
				if o.Item == "" {
					return Receipt{}, errors.New("no item")
				}
				return s.order(c, o)
			})), []string{"command 2", "code 400", "keep the old behaviour"},
		},
		"a migration goes by a map's order": {
			shopRelease(2, sell, typed.OnUpgrade(2, func(s *Shop, _ *raftonce.Context) {
				for i, name := range slices.Collect(maps.Keys(s.Items)) {
					s.Items[name] = Item{i}
				}
			})), []string{"with the switch before", "not deterministic"},
		},
		"a migration panics": {
			shopRelease(2, sell, typed.OnUpgrade(2, func(s *Shop, _ *raftonce.Context) {
				if len(s.Items) > 2 {
					panic("out of ink")
				}
			})), []string{"with the switch before command 5", "out of ink"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			err := clustertest.CheckUpgrade(shopRelease(1, sell), test.next, shopCommands()...)
			t.Log(err)
			mentions(t, err, test.wants...)
		})
	}
}

func TestCheckUpgradeFindsAPlainServicesMapThatAnOldSnapshotLeavesNil(t *testing.T) {
	t.Parallel()
	old := release(1, func() raftonce.Service { return new(ledger) })
	next := release(2, func() raftonce.Service { return &ledger{second: true, Seen: map[string]int{"commands": 0}} })
	err := clustertest.CheckUpgrade(old, next, []byte("a"), []byte("b"))
	t.Log(err)
	mentions(t, err, "from an old snapshot", "nil map", "ledger.Seen")
}

func TestCheckUpgradePassesSoundReleases(t *testing.T) {
	t.Parallel()
	for i, next := range []clustertest.Config{shopRelease(1, sell), shopRelease(5, sell, onCount.Since(3)), itemGainsAMap(true)} {
		if err := clustertest.CheckUpgrade(shopRelease(1, sell), next, shopCommands()...); err != nil {
			t.Errorf("release %d: %v", i, err)
		}
	}
}

func TestCheckServiceRunsAtTheVersionGiven(t *testing.T) {
	t.Parallel()
	if err := clustertest.CheckService(shopRelease(1, sell, readsTheClock), shopCommands()...); err != nil {
		t.Error(err)
	}
	mentions(t, clustertest.CheckService(shopRelease(2, sell, readsTheClock), shopCommands()...), "not deterministic", "command 5")
}

func TestSimulateCatchesAReleaseThatDoesNotWaitForTheSwitch(t *testing.T) {
	commands, old, next := shopCommands(), shopRelease(1, sell), replyDoesNotWait()
	next.Previous, next.Nodes = &old, 3
	err := simulateFlawed(t, next, clustertest.Schedule{Command: func(r *rand.Rand) []byte { return commands[r.IntN(len(commands))] }})
	mentions(t, err, "differ")
}
