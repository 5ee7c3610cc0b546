package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/ack"
)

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

func TestDemoRetriesAWriteAfterItsLeaderHasGone(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	must(t, run(t.Context(), nil, &out, io.Discard))
	for _, want := range []string{`retry   append "tea", key order-1: 200 length=3`, "order-1: 422", "cart=tea+jam"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
}

// lines passes on each write.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- strings.TrimSpace(string(p))
	return len(p), nil
}

// runByHand runs a cluster of one from its flags.
func runByHand(t *testing.T, dir string) (url string, stop func()) {
	ctx, cancel := context.WithCancel(bounded(t))
	out, ended := make(lines, 1), make(chan error, 1)
	go func() {
		ended <- run(ctx, []string{"-id", "n1", "-dir", dir, "-http", "127.0.0.1:0", "-peers", "n1=127.0.0.1:0"}, out, io.Discard)
	}()
	select {
	case line := <-out:
		url = strings.TrimPrefix(line, "serving ")
	case err := <-ended:
		t.Fatalf("the node did not start: %v", err)
	}
	stop = sync.OnceFunc(func() {
		cancel()
		must(t, <-ended)
	})
	t.Cleanup(stop)
	return url, stop
}

func TestEachRequestGetsItsStatusAndKeysOutliveTheProcess(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	url, stop := runByHand(t, dir)
	want := func(r request, want string) {
		t.Helper()
		got, _, err := r.insist(bounded(t), []string{url})
		must(t, err)
		if !strings.HasPrefix(got.String(), want) {
			t.Fatalf("%s %.40s with the keys %.40q: got %.200q; want %q", r.method, r.path, r.keys, got, want)
		}
	}
	key := func(k string) []string { return []string{k} }
	full := strings.Repeat("x", maxValue)

	// Before keys are enabled, a write that has one is taken, and so is its retry.
	want(request{"POST", "/kv/early", "a", key("early")}, "200 length=1")
	want(request{"POST", "/kv/early", "a", key("early")}, "200 length=2")
	want(request{"POST", "/enable", "", nil}, "204")

	want(request{"GET", "/kv/x", "", nil}, "404")
	want(request{"PUT", "/kv/x", "a", nil}, "200 length=1")
	want(request{"POST", "/kv/x", "b", key("k")}, "200 length=2")
	want(request{"POST", "/kv/x", "b", key("k")}, "200 length=2")
	want(request{"POST", "/kv/x", "c", key("k")}, "422")
	want(request{"POST", "/kv/y", "b", key("k")}, "422")
	want(request{"POST", "/kv/x", "c", key(strings.Repeat("k", 257))}, "400")
	want(request{"POST", "/kv/%ff", "c", nil}, "400")
	want(request{"POST", "/kv/x", full + "x", nil}, "413")
	const refusal = "422 the value would have 65538 bytes, and the limit is 65536"
	want(request{"POST", "/kv/x", full, key("long")}, refusal)
	want(request{"POST", "/kv/x", full, key("long")}, refusal)
	want(request{"DELETE", "/kv/early", "", key("gone")}, "204")

	stop()
	url, _ = runByHand(t, dir)
	want(request{"POST", "/kv/x", "b", key("k")}, "200 length=2")
	want(request{"GET", "/kv/x", "", nil}, "200 ab")
	want(request{"GET", "/kv/early", "", nil}, "404")
}

func TestStatusSaysWhetherTheCommandMayHaveApplied(t *testing.T) {
	for err, want := range map[error]int{
		raft.ErrNotLeader:                        http.StatusMisdirectedRequest,
		ack.NotApplied(raftonce.ErrTooManyKeys):  http.StatusServiceUnavailable,
		raft.ErrEnqueueTimeout:                   http.StatusServiceUnavailable,
		raft.ErrRaftShutdown:                     http.StatusGatewayTimeout,
		raft.ErrLeadershipLost:                   http.StatusGatewayTimeout,
		ack.Applied(raftonce.ErrTooLarge, "big"): http.StatusInternalServerError,
	} {
		if got := statusOf(err); got != want {
			t.Errorf("%v has the status %d; want %d", err, got, want)
		}
	}
}

func TestStoreComesBackFromItsSnapshot(t *testing.T) {
	before, after := newStore(), newStore()
	before.values["binary"], after.values["stale"] = "\xff\x00", "x"
	snapshots := raft.NewInmemSnapshotStore()
	sink, err := snapshots.Create(raft.SnapshotVersionMax, 1, 1, raft.Configuration{}, 1, nil)
	must(t, err)
	view, err := before.Snapshot()
	must(t, errors.Join(err, view.Persist(sink)))
	_, source, err := snapshots.Open(sink.ID())
	must(t, errors.Join(err, after.Restore(source)))
	if len(after.values) != 1 || after.values["binary"] != "\xff\x00" {
		t.Fatalf("restored %q; want %q", after.values, before.values)
	}
}

func TestWrongFlagsAreNamed(t *testing.T) {
	for mention, args := range map[string][]string{
		"-dir":         {"-id", "n1"},
		"id=host:port": {"-id", "n1", "-dir", t.TempDir(), "-peers", "n1"},
		`for "n2"`:     {"-id", "n2", "-dir", t.TempDir()},
	} {
		if err := run(bounded(t), args, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("%q gave the error %v; want it to mention %s", args, err, mention)
		}
	}
}

func TestCallerThatGivesUpSaysWhatItLastHeard(t *testing.T) {
	ctx, giveUp := context.WithCancel(bounded(t))
	defer giveUp()
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) > 1 {
			giveUp()
		}
		http.Error(w, "too many keys", http.StatusServiceUnavailable)
	}))
	defer server.Close()
	_, _, err := request{method: "GET", path: "/kv/x"}.insist(ctx, []string{server.URL})
	if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "503 too many keys") {
		t.Errorf("got %v", err)
	}
}
