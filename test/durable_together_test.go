package test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/boltstate"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/typed"
)

func TestKeysLanesLinksAndAnUpgradeHoldTogetherOnDisk(t *testing.T) {
	t.Parallel()
	pay, note := typed.NewCommand[string, string]("pay"), typed.NewCommand[string, string]("note")
	add := func(tx *bbolt.Tx, _ *raftonce.Context, item string) (string, error) {
		position, err := addItem(tx, []byte(item))
		return string(position), err
	}
	handlers := typed.NewHandlers(
		typed.On(pay, func(tx *bbolt.Tx, c *raftonce.Context, item string) (string, error) {
			if err := errors.Join(c.EffectOn("out", []byte(item)), c.EffectOn("hook"+item[len(item)-1:], []byte(item))); err != nil {
				return "", err
			}
			return add(tx, c, "paid "+item)
		}),
		typed.OnOwn(note, add),
		typed.On(tillCredit, func(tx *bbolt.Tx, c *raftonce.Context, _ int) (int, error) {
			_, err := add(tx, c, "new")
			return 1, err
		}).Since(2),
		typed.OnUpgrade(2, func(tx *bbolt.Tx, c *raftonce.Context) {
			_, _ = add(tx, c, "migrated")
			_ = c.EffectOn("out", []byte("migrated"))
		}))
	itemsOf := func(s raftonce.Service) (items []string) {
		if tx, err := s.(*boltstate.State).Tx(); err == nil && tx.Bucket(itemsBucket) != nil {
			_ = tx.Bucket(itemsBucket).ForEach(func(k, item []byte) error {
				items = append(items, fmt.Sprint(binary.BigEndian.Uint64(k), ":", string(item)))
				return nil
			})
		}
		return items
	}
	receiver, shelfOf := startShelves(t)
	link := receiver.ClientConfig("link")
	link.Name = "east"
	var deployed sync.Map
	report := func(_ context.Context, e raftonce.Effect) error { return note.Report(e, "told "+string(e.Body)) }
	c := clustertest.Start(t, clustertest.Config{
		Durable: func(dir string) (raftonce.Service, error) { return boltstate.Open(shelfFile(dir), handlers) },
		State:   func(s raftonce.Service) string { return strings.Join(itemsOf(s), ",") },
		Configure: func(cfg *raftonce.Config) {
			cfg.SessionTTL, cfg.ServiceVersion, cfg.Effects = time.Hour, 1, report
			cfg.Links = map[string]raftonce.ClientConfig{"out": link}
			if _, ok := deployed.Load(cfg.ID); ok {
				cfg.ServiceVersion = 2
			}
		},
	})
	client := c.Dial("client")
	if _, err := tillCredit.Submit(bounded(t), client, 1, raftonce.WithKey("early")); !errors.Is(err, raftonce.ErrUnknownCommand) {
		t.Fatal(err)
	}
	loaded, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	var paid []string
	load.Go(func() {
		for i := 0; loaded.Err() == nil; i++ {
			item := fmt.Sprint("p", i)
			first, err := pay.Submit(bounded(t), client, item, raftonce.WithKey(item))
			again, againErr := pay.Submit(bounded(t), client, item, raftonce.WithKey(item))
			if err != nil || againErr != nil || first != again {
				t.Errorf("%s: %q, %v; %q, %v", item, first, err, again, againErr)
				return
			}
			paid = append(paid, item)
		}
	})
	var backup bytes.Buffer
	for round, id := range slices.Concat(c.IDs(), c.IDs()) {
		for _, c := range []*clustertest.Cluster{c, receiver} {
			other := c.IDs(id)[round%2]
			c.MakeLeader(other)
			if err := toolFor(c).Mend(bounded(t), id); err != nil {
				t.Log(err)
			}
			c.CutPower(id)
			deployed.Store(id, true)
			c.Restart(id)
			c.AwaitReady(id)
			c.MakeLeader(id)
			c.Snapshot(id)
			if round%3 == 2 {
				c.Wipe(other)
			} else {
				c.Kill(other)
			}
			c.Restart(other)
			c.AwaitReady(other)
		}
		if round == 0 {
			must(t, c.Node(c.Leader()).Backup(bounded(t), &backup))
		}
	}
	stop()
	load.Wait()
	for range 2 {
		_, err := tillCredit.Submit(bounded(t), client, 1, raftonce.WithKey("early"))
		must(t, err)
	}
	awaitNoEffects(t, c.Node(c.Leader()))
	must(t, errors.Join(c.CheckReplicas(), receiver.CheckReplicas()))
	want := []string{"migrated", "new"}
	for _, item := range paid {
		want = append(want, "paid "+item, "told "+item)
	}
	var got, had []string
	must(t, c.Node("n1").ReadStale(func() { got = itemsOf(c.Service("n1")) }))
	for i := range got {
		_, got[i], _ = strings.Cut(got[i], ":")
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("the sender has %d items, and should have %d", len(got), len(want))
	}
	arrived := func() []string {
		must(t, receiver.CheckReplicas())
		must(t, receiver.Node("n1").ReadStale(func() { had = shelfOf("n1").all() }))
		return slices.DeleteFunc(slices.Clone(had), func(s string) bool { return s == "migrated" })
	}
	if !slices.Equal(arrived(), paid) || len(had) != len(paid)+1 {
		t.Errorf("the receiver has %d items for %d payments", len(had), len(paid))
	}

	for _, id := range c.IDs() {
		c.Stop(id)
	}
	cfg := raftonce.Config{ID: "alone", Addr: "127.0.0.1:0", Dir: t.TempDir(), Logger: quiet, ServiceVersion: 2, Effects: report,
		Links: map[string]raftonce.ClientConfig{"out": link}}
	must(t, raftonce.Restore(cfg, &backup, nil))
	state, err := boltstate.Open(shelfFile(cfg.Dir), handlers)
	must(t, err)
	t.Cleanup(func() { must(t, state.Close()) })
	cfg.Service = state
	restored := startAlone(t, cfg)
	awaitLink(t, restored, raftonce.LinkUp, "a restore has undone")
	awaitNoEffects(t, restored)
	if !slices.Equal(arrived(), paid) || len(had) != len(paid)+2 { // the migration has run anew
		t.Errorf("after the restore, the receiver has %d items for %d payments", len(had), len(paid))
	}
}
