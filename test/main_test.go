package test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/goleak"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more may run at once than there are cores. The
	// command line is read later, and has the last word.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

const patience = harness.Patience

var quiet = slog.New(slog.DiscardHandler)

// bounded returns a context that ends with the test, or after patience.
func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// ended returns a context that has ended.
func ended(t testing.TB) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

// brief returns a context for a call that the test knows cannot finish.
func brief(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

// elapse lets time pass, in a test that is about what time does.
func elapse(d time.Duration) { time.Sleep(d) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// errApplied stands for the class of *ServiceError in wantOutcome.
var errApplied = errors.New("a *ServiceError")

// wantOutcome checks that err is in the given class and in no other, and that
// it matches each cause.
func wantOutcome(t testing.TB, err, class error, causes ...error) {
	t.Helper()
	for candidate, is := range map[error]bool{
		raftonce.ErrNotApplied:     errors.Is(err, raftonce.ErrNotApplied),
		raftonce.ErrUnknownOutcome: errors.Is(err, raftonce.ErrUnknownOutcome),
		errApplied:                 errors.As(err, new(*raftonce.ServiceError)),
	} {
		if is != errors.Is(class, candidate) {
			t.Fatalf("got the error %v; want %q and no other class", err, class)
		}
	}
	for _, cause := range causes {
		if !errors.Is(err, cause) {
			t.Fatalf("got the error %v; want it to match %q", err, cause)
		}
	}
}

// list is a service that appends each command, and replies with its position,
// counting from 1.
type list struct {
	// then, if set, runs after the append. Unless it returns nil twice, its
	// result stands in for the position.
	then func(c *raftonce.Context, cmd string) ([]byte, error)

	mu    sync.Mutex
	items []string
	calls int // of Apply on this copy; a snapshot does not carry it
}

func newList() *list { return new(list) }

func (l *list) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	l.mu.Lock()
	l.items = append(l.items, string(cmd))
	l.calls++
	position := len(l.items)
	l.mu.Unlock()
	if l.then != nil {
		if reply, err := l.then(c, string(cmd)); reply != nil || err != nil {
			return reply, err
		}
	}
	return []byte(strconv.Itoa(position)), nil
}

func (l *list) Snapshot() (io.WriterTo, error) {
	view := new(bytes.Buffer)
	for _, item := range l.all() {
		fmt.Fprintf(view, "%d:%s", len(item), item)
	}
	return view, nil
}

func (l *list) Restore(r io.Reader) error {
	rest, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	var items []string
	for len(rest) > 0 {
		digits, tail, _ := bytes.Cut(rest, []byte(":"))
		size, err := strconv.Atoi(string(digits))
		if err != nil {
			return err
		}
		items, rest = append(items, string(tail[:size])), tail[size:]
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = items
	return nil
}

func (l *list) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

func (l *list) applyCalls() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.calls
}

func wantItems(t testing.TB, l *list, want ...string) {
	t.Helper()
	got := l.all()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("item %d of the list is %.40q; want %.40q", i+1, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("the list has %d items; want %d", len(got), len(want))
	}
}

// numbered returns "prefix1" through "prefixN".
func numbered(prefix string, n int) (cmds []string) {
	for i := range n {
		cmds = append(cmds, prefix+strconv.Itoa(i+1))
	}
	return cmds
}

// gate holds up the Apply of the command "hold" until it is opened.
type gate struct {
	reached, opened chan struct{}
	reach, open     func()
}

// newGate returns a gate that opens by itself when the test ends, before any
// node is closed.
func newGate(t testing.TB) *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.reach = sync.OnceFunc(func() { close(g.reached) })
	g.open = sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(t.Context(), g.open)
	return g
}

func (g *gate) list() *list {
	return &list{then: func(_ *raftonce.Context, cmd string) ([]byte, error) {
		if cmd == "hold" {
			g.reach()
			<-g.opened
		}
		return nil, nil
	}}
}

// startAlone starts a cluster of one, and waits until it leads. It fills in
// what cfg leaves out, except the service.
func startAlone(t testing.TB, cfg raftonce.Config) *raftonce.Node {
	t.Helper()
	cfg.ID = cmp.Or(cfg.ID, "alone")
	cfg.Addr = cmp.Or(cfg.Addr, "127.0.0.1:0")
	cfg.Dir = cmp.Or(cfg.Dir, t.TempDir())
	cfg.Logger = cmp.Or(cfg.Logger, quiet)
	// A lone voter stands at once, with no timeout. If raft's own ran out at that very moment, the node
	// would win, and then stand again. And clients take their patience from the heartbeat: with a
	// long one they do not reconnect, which would hide a fault in any other way of making progress.
	cfg.TuneRaft = func(c *raft.Config) { c.HeartbeatTimeout, c.ElectionTimeout = patience, patience }
	node, err := raftonce.Start(cfg)
	must(t, err)
	t.Cleanup(func() {
		if err := node.Close(); err != nil {
			t.Error(err)
		}
	})
	harness.WaitFor(t, "the node to lead", func() bool { return node.Raft().State() == raft.Leader || node.Err() != nil })
	return node
}

// dial returns a client that is closed when the test ends.
func dial(t testing.TB, addrs ...string) *raftonce.Client {
	t.Helper()
	return dialWith(t, raftonce.ClientConfig{Addrs: addrs})
}

func dialWith(t testing.TB, cfg raftonce.ClientConfig) *raftonce.Client {
	t.Helper()
	cfg.Logger = cmp.Or(cfg.Logger, quiet)
	client, err := raftonce.Dial(bounded(t), cfg)
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// accept submits cmd, and does not wait for its ack.
func accept(t testing.TB, client *raftonce.Client, cmd string) *raftonce.Pending {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	pending, err := client.SubmitAsync(ctx, []byte(cmd))
	must(t, err)
	return pending
}

func acceptAll(t testing.TB, client *raftonce.Client, cmds []string) (pendings []*raftonce.Pending) {
	t.Helper()
	for _, cmd := range cmds {
		pendings = append(pendings, accept(t, client, cmd))
	}
	return pendings
}

func wantReply(t testing.TB, pending *raftonce.Pending, want string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if reply, err := pending.Wait(ctx); err != nil || string(reply) != want {
		t.Fatalf("got the reply %.40q and the error %v; want %.40q", reply, err, want)
	}
}

// wantPositions checks that a list put the commands at first, first+1 and so on.
func wantPositions(t testing.TB, pendings []*raftonce.Pending, first int) {
	t.Helper()
	for i, pending := range pendings {
		wantReply(t, pending, strconv.Itoa(first+i))
	}
}

// submit runs cmd, and checks its reply.
func submit(t testing.TB, client *raftonce.Client, cmd, want string) {
	t.Helper()
	wantReply(t, accept(t, client, cmd), want)
}

func mentions(err error, part string) bool { return err != nil && strings.Contains(err.Error(), part) }
