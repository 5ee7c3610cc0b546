package typed_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/typed"
)

func submit[C, R any](t *testing.T, d *clustertest.Driver, cmd typed.Command[C, R], v C) (R, error) {
	t.Helper()
	encoded, err := cmd.Encode(v)
	must(t, err)
	return cmd.Reply(d.Submit(encoded))
}

func TestEachVersionHasItsOwnHandler(t *testing.T) {
	times := func(factor int) typed.Handler[Counter] {
		return typed.On(Add, func(_ *Counter, _ *raftonce.Context, n int) (int, error) { return n * factor, nil })
	}
	d := clustertest.NewDriver(typed.NewService(new(Counter), times(4).Since(4), times(2).Since(2)), time.Time{})
	for version, want := range []int{0, 0, 2, 2, 4, 4} {
		must(t, d.Upgrade(uint64(version)))
		if got, err := submit(t, d, Add, 1); got != want || errors.Is(err, raftonce.ErrUnknownCommand) != (want == 0) {
			t.Errorf("at version %d, got %d and the error %v; want %d", version, got, err, want)
		}
	}
	if err := d.Upgrade(4); err == nil || !strings.Contains(err.Error(), "cannot go down") {
		t.Errorf("a lower version gave %v", err)
	}
}

func TestMigrationsRunOnceInOrderEvenIfVersionsAreSkipped(t *testing.T) {
	var ran []string
	service := func() raftonce.Service {
		note := func(version uint64, name string) typed.Handler[Counter] {
			return typed.OnUpgrade(version, func(_ *Counter, c *raftonce.Context) { ran = append(ran, fmt.Sprint(name, c.Version())) })
		}
		return raftonce.Group(newShelf(), typed.NewService(new(Counter), note(3, "c"), note(1, "a"), note(3, "d"), note(2, "b"), note(9, "z")))
	}
	d := clustertest.NewDriver(service(), time.Time{})
	must(t, errors.Join(d.Upgrade(1), d.Upgrade(1), d.Restart(service()), d.Upgrade(4), d.Upgrade(5)))
	if got := fmt.Sprint(ran); got != "[a1 b4 c4 d4]" {
		t.Errorf("the migrations and their versions were %s", got)
	}
}

func TestAFieldThatASnapshotLacksStartsAsOnReplay(t *testing.T) {
	type (
		terms    struct{ Days int }
		newTerms struct{ Days, Grace int }
		before   struct {
			Stock map[string]int
			Terms terms
			Limit int
		}
		after struct {
			Stock, Holds map[string]int
			Terms        newTerms
			Limit        int
		}
	)
	view, err := typed.NewService(&before{Stock: map[string]int{"b": 2}, Terms: terms{7}}).Snapshot()
	snapshot := written(t, view, err)
	state := &after{Stock: map[string]int{"a": 1}, Holds: map[string]int{"a": 1}, Terms: newTerms{30, 3}, Limit: 5}
	service := typed.NewService(state)
	for range 2 {
		state.Holds["later"], state.Terms.Grace = 1, 9
		must(t, service.Restore(bytes.NewReader(snapshot)))
		if want := (after{Stock: map[string]int{"b": 2}, Holds: map[string]int{"a": 1}, Terms: newTerms{7, 3}}); !reflect.DeepEqual(*state, want) {
			t.Fatalf("restored %+v; want %+v", *state, want)
		}
	}
}

func TestErrorsMatchTheServicesOwnAndAStrictHandlerRefusesAMisspeltField(t *testing.T) {
	type (
		opening  struct{ Balance int }
		misspelt struct{ Balnce int }
	)
	errPoor, errClosed := &raftonce.ServiceError{Code: 402, Message: "too little"}, &raftonce.ServiceError{Message: "closed"}
	open := typed.On(typed.NewCommand[opening, int]("open"), func(_ *Counter, _ *raftonce.Context, o opening) (int, error) {
		if o.Balance < 0 {
			return 0, errClosed
		}
		return 0, fmt.Errorf("cannot open with %d: %w", o.Balance, errPoor)
	})
	c := clustertest.Start(t, clustertest.Config{Nodes: 1, Service: func(string) raftonce.Service { return typed.NewService(new(Counter), open.Strict()) }})
	client := c.Dial("client")
	ask := func(_ int, err error) (matches []error) {
		for _, known := range []error{errPoor, errClosed, raftonce.ErrUnknownCommand, &raftonce.ServiceError{Code: 403, Message: "too little"}} {
			if errors.Is(err, known) {
				matches = append(matches, known)
			}
		}
		return matches
	}
	for i, test := range []struct {
		got  []error
		want error
	}{
		{ask(typed.NewCommand[opening, int]("open").Submit(bounded(t), client, opening{1})), errPoor},
		{ask(typed.NewCommand[opening, int]("open").Submit(bounded(t), client, opening{-1})), errClosed},
		{ask(Add.Submit(bounded(t), client, 1)), raftonce.ErrUnknownCommand},
		{ask(typed.NewCommand[misspelt, int]("open").Submit(bounded(t), client, misspelt{})), errPoor},
	} {
		if len(test.got) != 1 || !errors.Is(test.got[0], test.want) {
			t.Errorf("error %d matches %v; want only %v", i, test.got, test.want)
		}
	}
	_, err := typed.NewCommand[misspelt, int]("open").Submit(bounded(t), client, misspelt{100})
	_ = wantServiceError(t, err, `unknown field, "Balnce"`)
}

// largest is a writer that notes its largest write.
type largest struct {
	bytes.Buffer
	write int
}

func (l *largest) Write(p []byte) (int, error) {
	l.write = max(l.write, len(p))
	return l.Buffer.Write(p)
}

type archive struct {
	Rows map[int]string
	Blob []byte
}

type clonedArchive archive

func (a *clonedArchive) Clone() *clonedArchive { return a } // nothing changes it

func TestALargeSnapshotIsWrittenAndReadInSmallParts(t *testing.T) {
	state := archive{Rows: map[int]string{}, Blob: bytes.Repeat([]byte("blob"), 1<<20)}
	for i := range 50_000 {
		state.Rows[i] = fmt.Sprint("row ", i)
	}
	whole, err := typed.NewMessage[archive]("a").Encode(state)
	must(t, err)
	for _, service := range []raftonce.Service{typed.NewService(&state), typed.NewService((*clonedArchive)(&state))} {
		view, err := service.Snapshot()
		must(t, err)
		var out largest
		if n, err := view.WriteTo(&out); err != nil || int(n) != out.Len() || out.write > 1<<20 || !bytes.Equal(out.Bytes(), whole[2:]) {
			t.Fatalf("wrote %d of %d bytes, up to %d at once, with the error %v", n, len(whole)-2, out.write, err)
		}
	}
	var got archive
	if must(t, typed.NewService(&got).Restore(bytes.NewReader(whole[2:]))); !reflect.DeepEqual(got, state) {
		t.Fatal("the state has not come back whole")
	}
	cut := io.MultiReader(bytes.NewReader(whole[2:len(whole)/2]), iotest.ErrReader(io.ErrClosedPipe))
	if err := typed.NewService(&got).Restore(cut); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a reader that fails gave %v", err)
	}
}

// restoredFrom gives next what a snapshot of old holds.
func restoredFrom[Old, Next any](t *testing.T, old *Old, next *Next) {
	t.Helper()
	view, err := typed.NewService(old).Snapshot()
	must(t, typed.NewService(next).Restore(bytes.NewReader(written(t, view, err))))
}

func TestAFieldThatASnapshotLacksStartsAsOnReplayWithinAnArray(t *testing.T) {
	type (
		shard    struct{ Stock map[string]int }
		newShard struct{ Stock, Holds map[string]int }
		before   struct{ Shards [2]shard }
		after    struct{ Shards [2]newShard }
	)
	old, next := new(before), new(after)
	for i := range next.Shards {
		old.Shards[i], next.Shards[i] = shard{map[string]int{}}, newShard{map[string]int{}, map[string]int{}}
	}
	if restoredFrom(t, old, next); next.Shards[0].Holds == nil {
		t.Error("Holds is nil after a snapshot, and a map on a node that replays the log")
	}
}

type tagSet map[string]bool

func (s tagSet) MarshalBinary() ([]byte, error) {
	return []byte(strings.Join(slices.Sorted(maps.Keys(s)), " ")), nil
}

func (s *tagSet) UnmarshalBinary(b []byte) error {
	*s = tagSet{}
	for _, tag := range strings.Fields(string(b)) {
		(*s)[tag] = true
	}
	return nil
}

func TestOmitZeroKeepsAnEmptyValueThatCodesItself(t *testing.T) {
	type (
		item struct {
			Plain  tagSet
			Tagged tagSet `codec:",omitzero"`
		}
		state struct{ Items []item }
	)
	next := new(state)
	restoredFrom(t, &state{[]item{{tagSet{}, tagSet{}}}}, next)
	if got := next.Items[0]; got.Plain == nil || got.Tagged == nil {
		t.Errorf("a snapshot gave %#v, and a node that replays the log has two maps", got)
	}
}
