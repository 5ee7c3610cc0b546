package session_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/raftonce/raftonce/session"
)

// claim is an open of a named session. Any earlier one may come again.
type claim struct {
	id       [16]byte
	name     string
	expected uint64
}

// holding is what the model knows of a live session.
type holding struct {
	id   [16]byte
	name string
}

// registry does the same things to a table and to plain maps.
type registry struct {
	*testing.T
	rng    *rand.Rand
	table  *session.Table
	live   map[uint64]holding // by epoch
	names  map[string]session.Name
	epoch  uint64
	claims []claim
	seen   map[string]bool
}

const nameLimit = 3

func TestNamesAgreeWithPlainMaps(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(50) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := &registry{
				T: t, rng: rand.New(rand.NewPCG(seed, 0)), table: new(session.Table),
				live: map[uint64]holding{}, names: map[string]session.Name{}, seen: seen,
			}
			actions := []func(){r.claim, r.claim, r.repeat, r.advance, r.end, r.delete, r.rebuild}
			for range 300 {
				actions[r.rng.IntN(len(actions))]()
				r.compare()
			}
		})
	}
	for _, event := range []string{"repeat", "stale", "no room for a name", "no room for a session", "fenced", "fenced in a full table", "cursor inherited"} {
		if !seen[event] {
			t.Errorf("no history had this: %s", event)
		}
	}
}

func (r *registry) anyName() string { return fmt.Sprint("name", r.rng.IntN(nameLimit+2)) }

func (r *registry) claim() {
	name := r.anyName()
	n := len(r.claims)
	r.claims = append(r.claims, claim{[16]byte{byte(n), byte(n >> 8)}, name, r.names[name].Epoch})
	r.take(r.claims[n])
}

func (r *registry) repeat() {
	if n := len(r.claims); n > 0 {
		r.take(r.claims[max(0, n-1-r.rng.IntN(8))])
	}
}

func (r *registry) take(c claim) {
	grant, err := r.table.Open(session.Request{ID: c.id, Name: c.name, Expected: c.expected}, 0, nameLimit)
	wantOpened, wantFenced, wantErr := r.modelTake(c)
	if grant.Epoch != wantOpened || grant.Fenced.Epoch != wantFenced || !errors.Is(err, wantErr) {
		r.Fatalf("%+v opened %d and fenced %d, with the error %v; want %d, %d and %v",
			c, grant.Epoch, grant.Fenced.Epoch, err, wantOpened, wantFenced, wantErr)
	}
}

func (r *registry) modelTake(c claim) (opened, fenced uint64, err error) {
	for epoch, h := range r.live {
		if h.id == c.id {
			r.seen["repeat"] = true
			return epoch, 0, nil
		}
	}
	name, known := r.names[c.name]
	_, held := r.live[name.Epoch]
	full := len(r.live) == nameLimit
	switch {
	case name.Epoch != c.expected:
		r.seen["stale"] = true
		return 0, 0, session.ErrTaken
	case !known && len(r.names) == nameLimit:
		r.seen["no room for a name"] = true
		return 0, 0, session.ErrFull
	case held && full:
		r.seen["fenced in a full table"], fenced = true, name.Epoch
	case held:
		r.seen["fenced"], fenced = true, name.Epoch
	case full:
		r.seen["no room for a session"] = true
		return 0, 0, session.ErrFull
	}
	if name.Cursor != nil {
		r.seen["cursor inherited"] = true
	}
	delete(r.live, fenced)
	r.epoch++
	r.live[r.epoch] = holding{c.id, c.name}
	r.names[c.name] = session.Name{Name: c.name, Epoch: r.epoch, Cursor: name.Cursor}
	return r.epoch, fenced, nil
}

func (r *registry) advance() {
	epoch, cursor := r.epoch-r.rng.Uint64N(4), fmt.Append(nil, r.rng.Int())
	name := r.live[epoch].name
	if named := r.table.SetCursor(epoch, cursor); named != (name != "") {
		r.Fatalf("SetCursor returned %t for epoch %d, whose name is %q", named, epoch, name)
	} else if named {
		r.names[name] = session.Name{Name: name, Epoch: epoch, Cursor: cursor}
	}
}

func (r *registry) end() {
	if all := r.table.Rows().Sessions; len(all) > 0 {
		s := all[r.rng.IntN(len(all))]
		r.table.End(s.Epoch)
		delete(r.live, s.Epoch)
	}
}

func (r *registry) delete() {
	name := r.anyName()
	r.table.DeleteName(name)
	for epoch, h := range r.live {
		if h.name == name {
			r.live[epoch] = holding{id: h.id}
		}
	}
	delete(r.names, name)
}

func (r *registry) rebuild() { r.table = rebuilt(r.T, r.table.Rows()) }

func (r *registry) compare() {
	live := map[uint64]holding{}
	for _, s := range r.table.Rows().Sessions {
		live[s.Epoch] = holding{s.ID, s.Name}
	}
	if !maps.Equal(live, r.live) {
		r.Fatalf("the sessions are %v; want %v", live, r.live)
	}
	want := slices.SortedFunc(maps.Values(r.names), func(a, b session.Name) int { return int(a.Epoch) - int(b.Epoch) })
	if got := r.table.Rows().Names; !reflect.DeepEqual(got, want) || r.table.NameCount() != len(want) {
		r.Fatalf("the %d names are %v; want %v", r.table.NameCount(), got, want)
	}
}
