package typed_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/typed"
)

type (
	shelf    struct{ Stock map[string]int }
	delivery struct {
		Items map[string]int
		Note  []byte
	}
	// chain can be too deep to encode.
	chain struct{ Next *chain }
)

var (
	deliver = typed.NewCommand[delivery, map[string]int]("deliver")
	audit   = typed.NewCommand[struct{}, struct{}]("audit")
	recount = typed.NewCommand[int, struct{}]("recount")
)

func (s *shelf) deliver(_ *raftonce.Context, d delivery) (map[string]int, error) {
	if len(d.Items) == 0 {
		return nil, &raftonce.ServiceError{Code: 7, Message: "nothing to deliver"}
	}
	for item, n := range d.Items {
		s.Stock[item] += n
	}
	return s.Stock, nil
}

func newShelf() raftonce.Service {
	return typed.NewService(&shelf{Stock: map[string]int{}},
		typed.On(deliver, (*shelf).deliver),
		typed.On(audit, func(_ *shelf, c *raftonce.Context, _ struct{}) (struct{}, error) {
			return struct{}{}, recount.Offer(c, 10)
		}),
		typed.OnOwn(recount, func(s *shelf, _ *raftonce.Context, n int) (struct{}, error) {
			s.Stock["recounted"] += n
			return struct{}{}, nil
		}),
	)
}

func newShop(string) raftonce.Service {
	return raftonce.Group(newShelf(), typed.NewService(new(Counter), typed.On(Add, (*Counter).add)))
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantServiceError(t *testing.T, err error, mention string) *raftonce.ServiceError {
	t.Helper()
	var refusal *raftonce.ServiceError
	if !errors.As(err, &refusal) || !strings.Contains(refusal.Message, mention) {
		t.Fatalf("got the error %v; want a ServiceError that mentions %q", err, mention)
	}
	return refusal
}

func written(t *testing.T, view io.WriterTo, err error) []byte {
	t.Helper()
	must(t, err)
	var buf bytes.Buffer
	_, err = view.WriteTo(&buf)
	must(t, err)
	return buf.Bytes()
}

func TestCounterHasAtMostThirtyLines(t *testing.T) {
	source, err := os.ReadFile("example_test.go")
	must(t, err)
	_, counter, _ := strings.Cut(string(source), "\n)\n\n")
	counter, _, _ = strings.Cut(counter, "\n// A counter")
	if lines := strings.Count(counter, "\n"); lines > 30 || !strings.Contains(counter, "Add.Submit") {
		t.Fatalf("the counter has %d lines:\n%s", lines, counter)
	}
}

func TestBadCommandsAreServiceErrorsAndStopNoReplica(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Service: newShop, Configure: func(cfg *raftonce.Config) {
		cfg.Limits.MaxMessageBytes = 4 << 20
	}})
	client := c.Dial("client")
	const name = "\x07deliver"
	for _, bad := range []struct{ cmd, mention string }{
		{name + "\x81\xa1x" + strings.Repeat("\xc7\x00\x01", 1<<20), "extension"},
		{name + "\x81\xa1x" + strings.Repeat("\x91", 100_000) + "\x00", "nested"},
		{name + "\x81\xa4Note\xc6\x7f\xff\xff\xff", "cut off"},
		{name + "\x81\xa5Items\xdf\x7f\xff\xff\xff", "cut off"},
		{name + "\xc0", "do not fit"},
		{name + "\xa1x", "do not fit"},
		{name + "\x80\x00", "trailing"},
		{name, "cut off"},
		{"", "unknown command"},
		{"\xffshort", "unknown command"},
		{"\x04sell\x80", `unknown command "sell"`},
	} {
		_, err := client.Submit(bounded(t), []byte(bad.cmd))
		_ = wantServiceError(t, err, bad.mention)
	}
	if total, err := Add.Submit(bounded(t), client, 1); total != 1 || err != nil {
		t.Fatalf("got %d and the error %v", total, err)
	}
	must(t, c.CheckReplicas())
	for _, id := range c.IDs() {
		must(t, c.Node(id).Err())
	}
}

func TestGroupOfTypedServicesAnswersAndOutlivesASnapshot(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Nodes: 1, Service: newShop})
	client, ctx := c.Dial("client"), bounded(t)
	tea := delivery{Items: map[string]int{"tea": 2}}
	_, err := deliver.Submit(ctx, client, tea)
	must(t, err)
	_, err = Add.Submit(ctx, client, 5, raftonce.WithKey("k"))
	must(t, err)
	_, err = deliver.Submit(ctx, client, delivery{})
	if refusal := wantServiceError(t, err, "nothing to deliver"); refusal.Code != 7 {
		t.Fatalf("got the code %d", refusal.Code)
	}
	_, err = recount.Submit(ctx, client, 1000)
	_ = wantServiceError(t, err, "only a service")
	_, err = audit.Submit(ctx, client, struct{}{})
	must(t, err)

	c.Snapshot("n1")
	c.Restart("n1")
	if total, err := Add.Submit(ctx, client, 5, raftonce.WithKey("k")); total != 5 || err != nil {
		t.Fatalf("the retry got %d and the error %v", total, err)
	}
	pending, err := Add.SubmitAsync(ctx, client, 1)
	must(t, err)
	if total, err := Add.Reply(pending.Wait(ctx)); total != 6 || err != nil {
		t.Fatalf("got %d and the error %v", total, err)
	}
	if stock, err := deliver.Submit(ctx, client, tea); err != nil || !maps.Equal(stock, map[string]int{"tea": 4, "recounted": 10}) {
		t.Fatalf("got %v and the error %v", stock, err)
	}

	// A client that disagrees on a type hears whether its command has applied.
	_, err = typed.NewCommand[int, point]("add").Submit(ctx, client, 1)
	_ = wantServiceError(t, err, "the reply")
	var deep *chain
	for range 300 {
		deep = &chain{deep}
	}
	if _, err = typed.NewCommand[*chain, int]("add").Submit(ctx, client, deep); !errors.Is(err, raftonce.ErrNotApplied) {
		t.Fatalf("a command that does not encode gave the error %v", err)
	}
}

type point struct{ X, Y int }

func TestCommandsRepliesAndSnapshotsAreCanonical(t *testing.T) {
	run := func() string {
		d := delivery{Items: map[string]int{}}
		for _, i := range rand.Perm(50) {
			d.Items[strconv.Itoa(i)] = i
		}
		cmd, err := deliver.Encode(d)
		must(t, err)
		service := newShelf()
		reply, err := service.Apply(nil, cmd)
		must(t, err)
		view, err := service.Snapshot()
		return fmt.Sprintf("%x %x %x", cmd, reply, written(t, view, err))
	}
	for first, i := run(), 0; i < 10; i++ {
		if again := run(); again != first {
			t.Fatalf("got\n%s\nand then\n%s", first, again)
		}
	}
}

// cloning is a state that is copied for a snapshot.
type cloning struct {
	Counter
	clones *int `codec:"-"`
}

func (c *cloning) Clone() *cloning {
	*c.clones++
	return &cloning{Counter: c.Counter}
}

func TestSnapshotIsOfItsMomentWithOrWithoutClone(t *testing.T) {
	var clones int
	plain, cloned := new(Counter), &cloning{clones: &clones}
	for state, service := range map[*Counter]raftonce.Service{
		plain:           typed.NewService(plain, typed.On(Add, (*Counter).add)),
		&cloned.Counter: typed.NewService(cloned, typed.On(Add, (*cloning).add)),
	} {
		state.Total = 1
		view, err := service.Snapshot()
		state.Total = 2
		snapshot := written(t, view, err)
		if err := service.Restore(bytes.NewReader(snapshot[:len(snapshot)-1])); err == nil || state.Total != 2 {
			t.Fatalf("a snapshot that is cut off gave the total %d and the error %v", state.Total, err)
		}
		if must(t, service.Restore(bytes.NewReader(snapshot))); state.Total != 1 {
			t.Fatalf("restored the total %d; want 1", state.Total)
		}
	}
	if clones != 1 {
		t.Fatalf("Clone was called %d times", clones)
	}
}

func TestMistakesInADeclarationPanicByName(t *testing.T) {
	type (
		lossy  struct{ hidden int }
		tagged struct {
			Limit int `codec:",omitzero"`
		}
	)
	add := typed.On(Add, (*Counter).add)
	for _, c := range []struct {
		mention string
		declare func()
	}{
		{"lossy.hidden", func() { typed.NewCommand[lossy, int]("a") }},
		{"interface", func() { typed.NewCommand[int, any]("a") }},
		{"lossy.hidden", func() { typed.NewService(&lossy{hidden: 1}) }},
		{"lossy.hidden", func() { typed.Codec[lossy]() }},
		{"1 to 255 bytes", func() { typed.NewCommand[int, int]("") }},
		{"1 to 255 bytes", func() { typed.NewCommand[int, int](strings.Repeat("a", 256)) }},
		{"two handlers", func() { typed.NewService(new(Counter), add, add) }},
		{"two handlers", func() { typed.NewService(new(Counter), add.Since(2), add, add.Since(2)) }},
		{"would never run", func() { typed.OnUpgrade(0, func(*Counter, *raftonce.Context) {}) }},
		{"tagged.Limit is tagged omitzero and does not start as zero", func() { typed.NewService(&tagged{Limit: 1}) }},
		{"state is nil", func() { typed.NewService(nil, add) }},
	} {
		func() {
			defer func() {
				if p := recover(); !strings.Contains(fmt.Sprint(p), c.mention) {
					t.Errorf("got the panic %v; want it to mention %q", p, c.mention)
				}
			}()
			c.declare()
		}()
	}
}
