package test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

func wantKeyedReply(t testing.TB, client *raftonce.Client, cmd, key, want string, opts ...raftonce.SubmitOption) {
	t.Helper()
	pending, err := client.SubmitAsync(bounded(t), []byte(cmd), append(opts, raftonce.WithKey(key))...)
	must(t, err)
	wantReply(t, pending, want)
}

// wantKeyRefused checks that a command is not applied, for this cause and no
// other, whether it comes by a session or by the node.
func wantKeyRefused(t *testing.T, node *raftonce.Node, client *raftonce.Client, cause error, cmd string, opts ...raftonce.SubmitOption) {
	t.Helper()
	_, bySession := client.Submit(bounded(t), []byte(cmd), opts...)
	_, byNode := node.Apply(bounded(t), []byte(cmd), opts...)
	for _, err := range []error{bySession, byNode} {
		wantOutcome(t, err, raftonce.ErrNotApplied)
		for _, other := range []error{raftonce.ErrEmptyKey, raftonce.ErrTooLarge, raftonce.ErrKeyReused, raftonce.ErrTooManyKeys} {
			if errors.Is(err, other) != errors.Is(cause, other) {
				t.Fatalf("got the error %v; want the cause %v and no other", err, cause)
			}
		}
	}
}

func TestKeyRunsOnceAcrossSessionsFailoverSnapshotAndRestart(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Service: func(string) raftonce.Service { return newList() }})
	byNode := func() (result raftonce.Result) {
		harness.WaitFor(t, "a leader to answer", func() bool {
			var err error
			result, err = c.Node(c.Leader()).Apply(bounded(t), []byte("a"), raftonce.WithKey("k"))
			return err == nil
		})
		return result
	}
	wantKeyedReply(t, c.Dial("first"), "a", "k", "1")
	first := byNode()
	if string(first.Response.([]byte)) != "1" || !first.Replayed {
		t.Fatalf("got %+v", first)
	}

	c.Kill(c.Leader())
	wantKeyedReply(t, c.Dial("second"), "a", "k", "1")
	c.Snapshot(c.Leader())
	for _, id := range c.IDs() {
		c.Restart(id)
	}
	third := c.Dial("third")
	wantKeyedReply(t, third, "a", "k", "1")
	wantReplayOf(t, byNode(), first)
	wantKeyedReply(t, third, "a", "another", "2")
	must(t, c.CheckReplicas())
}

func TestBadKeysEachGetTheirOwnErrorAndHoldUpNothing(t *testing.T) {
	t.Parallel()
	limits := raftonce.Limits{MaxKeys: 2}
	for name, start := range map[string]func(*testing.T) (*raftonce.Node, *list){
		"started": func(t *testing.T) (*raftonce.Node, *list) {
			l := newList()
			return startAlone(t, raftonce.Config{Service: l, Limits: limits}), l
		},
		"attached": func(t *testing.T) (*raftonce.Node, *list) {
			m := (&ownCluster{attach: raftonce.AttachConfig{Limits: limits}}).enabled(t, 1)
			return m.node, &m.fsm.list
		},
	} {
		t.Run(name, func(t *testing.T) {
			node, l := start(t)
			client := dial(t, node.Addr())
			longest := strings.Repeat("k", 256)
			wantKeyedReply(t, client, "a", longest, "1")
			wantKeyRefused(t, node, client, raftonce.ErrEmptyKey, "b", raftonce.WithKey(""))
			wantKeyRefused(t, node, client, raftonce.ErrTooLarge, "b", raftonce.WithKey(longest+"k"))
			wantKeyRefused(t, node, client, raftonce.ErrKeyReused, "b", raftonce.WithKey(longest))
			wantKeyRefused(t, node, client, nil, "b", raftonce.WithFingerprint([]byte("with no key")))
			wantKeyedReply(t, client, "b", "second", "2")
			wantKeyRefused(t, node, client, raftonce.ErrTooManyKeys, "c", raftonce.WithKey("third"))

			// A full table has forgotten nothing, and stops no command without a key.
			wantKeyedReply(t, client, "a", longest, "1")
			submit(t, client, "c", "3")
			wantItems(t, l, "a", "b", "c")
		})
	}
}

func TestKeyTableIsBoundedInBytes(t *testing.T) {
	t.Parallel()
	l := &list{then: func(*raftonce.Context, string) ([]byte, error) { return make([]byte, 600), nil }}
	node := startAlone(t, raftonce.Config{Service: l, Limits: raftonce.Limits{MaxKeyBytes: 1000}})
	applyKeyed(t, node, "a", "ka")
	applyKeyed(t, node, "b", "kb")
	wantKeyRefused(t, node, dial(t, node.Addr()), raftonce.ErrTooManyKeys, "c", raftonce.WithKey("kc"))
}

func TestFingerprintStandsInForTheCommandsBytes(t *testing.T) {
	t.Parallel()
	l := newList()
	node := startAlone(t, raftonce.Config{Service: l})
	client := dial(t, node.Addr())
	pay := raftonce.WithFingerprint([]byte("pay 5"))
	first := applyKeyed(t, node, "pay 5, trace 1", "k", pay)
	wantReplayOf(t, applyKeyed(t, node, "pay 5, trace 2", "k", pay), first)
	wantKeyedReply(t, client, "pay 5, trace 3", "k", "1", pay)
	wantKeyRefused(t, node, client, raftonce.ErrKeyReused, "pay 5, trace 1", raftonce.WithKey("k"), raftonce.WithFingerprint([]byte("pay 6")))
	wantKeyRefused(t, node, client, raftonce.ErrKeyReused, "pay 5", raftonce.WithKey("k"))
	wantItems(t, l, "pay 5, trace 1")
}

func TestKeyIsKeptForItsRetentionAndThenMakesRoom(t *testing.T) {
	t.Parallel()
	const retention = 200 * time.Millisecond
	c := ownCluster{attach: raftonce.AttachConfig{Limits: raftonce.Limits{KeyRetention: retention, MaxKeys: 1}}}
	node := c.enabled(t, 1).node
	began := time.Now()
	applyKeyed(t, node, "a", "k")
	// No command comes meanwhile, so the leader must write its own ticks.
	harness.WaitFor(t, "the key to expire", func() bool { return node.Status().Keys == 0 })
	if kept := time.Since(began); kept < retention { // load can only lengthen it
		t.Fatalf("the key was kept for %v; want at least %v", kept, retention)
	}
	wantRan(t, applyKeyed(t, node, "b", "k"), 2)
}

func TestApplyOnAStartedNodeGivesTheServicesReplyOrError(t *testing.T) {
	t.Parallel()
	l := &list{then: func(c *raftonce.Context, cmd string) ([]byte, error) {
		if cmd == "refuse" || c.Origin().Kind != raftonce.FromNode {
			return nil, &raftonce.ServiceError{Code: 7, Message: "no"}
		}
		return nil, nil
	}}
	node := startAlone(t, raftonce.Config{Service: l, Limits: raftonce.Limits{MaxMessageBytes: 100}})
	for position := 1; position <= 2; position++ {
		result, err := node.Apply(bounded(t), []byte("a"))
		must(t, err)
		wantRan(t, result, position)
	}
	for _, retry := range []bool{false, true} {
		result, err := node.Apply(bounded(t), []byte("refuse"), raftonce.WithKey("k"))
		wantOutcome(t, err, errApplied)
		if refusal := new(raftonce.ServiceError); !errors.As(err, &refusal) || refusal.Code != 7 || result.Replayed != retry {
			t.Fatalf("got %+v and the error %#v", result, err)
		}
	}
	_, err := node.Apply(bounded(t), make([]byte, 101))
	wantOutcome(t, err, raftonce.ErrNotApplied, raftonce.ErrTooLarge)
	must(t, node.Enable(bounded(t))) // needless here, and harmless
	wantItems(t, l, "a", "a", "refuse")
}
