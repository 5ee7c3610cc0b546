package test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

// witness notes the epoch of each command and the ID of each effect, on any node
// and in any history.
type witness struct {
	mu      sync.Mutex
	epochs  map[string]uint64 // by command
	effects map[string]string // by command
}

func newWitness() *witness {
	return &witness{epochs: map[string]uint64{}, effects: map[string]string{}}
}

// equip gives cfg a list that emits each command as an effect.
func (w *witness) equip(cfg raftonce.Config) raftonce.Config {
	cfg.SessionTTL, cfg.Logger = 10*patience, quiet
	cfg.Service = &list{then: func(c *raftonce.Context, cmd string) ([]byte, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.epochs[cmd] = uint64(c.Origin().Session)
		c.Effect([]byte(cmd))
		return nil, nil
	}}
	cfg.Effects = func(_ context.Context, e raftonce.Effect) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.effects[string(e.Body)] = e.ID
		return nil
	}
	return cfg
}

// wantFresh checks that no other command had cmd's epoch, or its effect's ID.
func (w *witness) wantFresh(t *testing.T, cmd string) {
	t.Helper()
	w.awaitEffect(t, cmd)
	w.mu.Lock()
	defer w.mu.Unlock()
	for other, epoch := range w.epochs {
		if other != cmd && (epoch >= w.epochs[cmd] || w.effects[other] == w.effects[cmd]) {
			t.Fatalf("%q had epoch %d and effect %q; %q has %d and %q", other, epoch, w.effects[other], cmd, w.epochs[cmd], w.effects[cmd])
		}
	}
}

func (w *witness) awaitEffect(t *testing.T, cmd string) {
	t.Helper()
	harness.WaitFor(t, "the effect of "+cmd, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.effects[cmd] != ""
	})
}

func takeBackup(t *testing.T, node *raftonce.Node) []byte {
	t.Helper()
	var b bytes.Buffer
	must(t, node.Backup(bounded(t), &b))
	return b.Bytes()
}

func wantRestored(t *testing.T, client *raftonce.Client) {
	t.Helper()
	if _, err := client.Submit(bounded(t), []byte("late")); !errors.Is(err, raftonce.ErrRestored) {
		t.Fatalf("an old client got the error %v; want ErrRestored", err)
	}
}

// mover lets clients follow a node that comes back on another port.
type mover struct{ atomic.Pointer[raftonce.Node] }

func moverOf(node *raftonce.Node) *mover {
	m := new(mover)
	m.Store(node)
	return m
}

func (m *mover) dial(t *testing.T) *raftonce.Client {
	t.Helper()
	return dialWith(t, raftonce.ClientConfig{Addrs: []string{m.Load().Addr()}, Dial: func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", m.Load().Addr())
	}})
}

func TestRestoreTellsOldClientsAndReusesNothing(t *testing.T) {
	t.Parallel()
	// Each way takes a backup of node, and returns the function that goes back to it.
	type goBack func() (*raftonce.Node, *list)
	for name, backUp := range map[string]func(*testing.T, *witness, *raftonce.Node, *list) goBack{
		"Restore": func(t *testing.T, w *witness, node *raftonce.Node, _ *list) goBack {
			saved := takeBackup(t, node)
			return func() (*raftonce.Node, *list) {
				must(t, node.Close())
				cfg := w.equip(raftonce.Config{ID: "heir", Addr: "127.0.0.1:0", Dir: t.TempDir()})
				must(t, raftonce.Restore(cfg, bytes.NewReader(saved), nil))
				heir := startAlone(t, cfg)
				if heir.Status().Cluster == node.Status().Cluster {
					t.Fatal("the restored cluster has the old one's id")
				}
				return heir, cfg.Service.(*list)
			}
		},
		"Raft().Restore": func(t *testing.T, _ *witness, node *raftonce.Node, l *list) goBack {
			taking := node.Raft().Snapshot()
			must(t, taking.Error())
			meta, content, err := taking.Open()
			must(t, err)
			return func() (*raftonce.Node, *list) {
				must(t, errors.Join(node.Raft().Restore(meta, content, 0), content.Close()))
				return node, l
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWitness()
			cfg := w.equip(raftonce.Config{})
			node := startAlone(t, cfg)
			moving := moverOf(node)
			cmds := numbered("c", 80)
			first := moving.dial(t)
			wantPositions(t, acceptAll(t, first, cmds[:50]), 1)
			restore := backUp(t, w, node, cfg.Service.(*list))
			wantPositions(t, acceptAll(t, first, cmds[50:]), 51)
			second := moving.dial(t)
			submit(t, second, "second", "81")
			w.awaitEffect(t, "second")

			node, l := restore()
			moving.Store(node)
			submit(t, moving.dial(t), "third", "51")
			wantRestored(t, first)
			wantRestored(t, second)
			wantItems(t, l, append(cmds[:50], "third")...)
			w.wantFresh(t, "third")
		})
	}
}

func TestBackupOfAnUnusedClusterStillRetiresItsEpochs(t *testing.T) {
	t.Parallel()
	w := newWitness()
	node := startAlone(t, w.equip(raftonce.Config{}))
	saved := takeBackup(t, node)
	submit(t, dial(t, node.Addr()), "before", "1")
	w.awaitEffect(t, "before")

	// The stores are the user's, so the directory must stay unused.
	store := raft.NewInmemStore()
	cfg := w.equip(raftonce.Config{
		ID: "heir", Addr: "127.0.0.1:0", Dir: t.TempDir(),
		LogStore: store, StableStore: store, SnapshotStore: raft.NewInmemSnapshotStore(),
	})
	must(t, raftonce.Restore(cfg, bytes.NewReader(saved), nil))
	if files, _ := os.ReadDir(cfg.Dir); len(files) > 0 {
		t.Fatalf("the directory has %v", files)
	}
	submit(t, dial(t, startAlone(t, cfg).Addr()), "after", "1")
	w.wantFresh(t, "after")
}

func TestCheckBackupSaysWhatItHoldsAndFindsAnyDamage(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newList()})
	client := dialWith(t, raftonce.ClientConfig{Addrs: []string{node.Addr()}, Name: "feed"})
	for i := range 3 {
		_, err := client.Submit(bounded(t), []byte("x"), raftonce.WithKey(strconv.Itoa(i)))
		must(t, err)
	}
	applied := node.Status().Applied
	saved := takeBackup(t, node)

	got, err := raftonce.CheckBackup(bytes.NewReader(saved))
	must(t, err)
	want := raftonce.BackupSummary{
		Cluster: node.Status().Cluster, Index: got.Index, Time: got.Time,
		ServiceBytes: int64(len("1:x") * 3), Commands: 3, Sessions: 1, Names: 1, Keys: 3,
	}
	if got != want || got.Index <= applied || got.Time.IsZero() {
		t.Fatalf("got %+v; want %+v, after entry %d", got, want, applied)
	}
	for i := range saved {
		flipped := slices.Clone(saved)
		flipped[i] ^= 4
		for what, damaged := range map[string][]byte{"cut off": saved[:i], "flipped": flipped, "added to": append(slices.Clone(saved), saved[i])} {
			if _, err := raftonce.CheckBackup(bytes.NewReader(damaged)); err == nil {
				t.Fatalf("a backup %s at byte %d passed", what, i)
			}
		}
	}
}

func TestRestoreThatFailsLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	used := t.TempDir()
	node := startAlone(t, raftonce.Config{Service: newList(), Dir: used})
	submit(t, dial(t, node.Addr()), "a", "1")
	saved := takeBackup(t, node)
	must(t, node.Close())

	cfg := raftonce.Config{ID: "alone", Addr: "127.0.0.1:0", Dir: filepath.Join(t.TempDir(), "new"), Logger: quiet}
	for want, content := range map[string][]byte{"damaged": saved[:len(saved)-1], "not a raftonce backup": nil, "called off": saved} {
		err := raftonce.Restore(cfg, bytes.NewReader(content), func(raftonce.BackupSummary) error { return errors.New("called off") })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got the error %v; want %q", err, want)
		}
		if _, err := os.Stat(cfg.Dir); !errors.Is(err, os.ErrNotExist) {
			t.Fatalf("after %q the directory is there (%v)", want, err)
		}
	}

	cfg.Dir, cfg.Service = used, newList()
	if err := raftonce.Restore(cfg, bytes.NewReader(saved), nil); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Fatalf("a restore over a node's data gave the error %v", err)
	}
	submit(t, dial(t, startAlone(t, cfg).Addr()), "b", "2")
}
