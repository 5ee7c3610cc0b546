package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/boltstate"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/typed"
)

// These golden files have what came with format 2: lanes, reports, both ends of a link, replies that were replayed,
// and a service on disk with its rows and its stub. The service below must not change.

var (
	goldenOrder = typed.NewCommand[string, string]("order")
	goldenNotes = typed.NewQuery[bool, string]("notes")
)

// goldenShard has the handlers for a state that keeps one string of notes.
func goldenShard[S any](get func(*S) string, set func(*S, string) error) []typed.Handler[S] {
	return []typed.Handler[S]{
		typed.On(goldenOrder, func(s *S, c *raftonce.Context, order string) (string, error) {
			switch verb, what, _ := strings.Cut(order, " "); verb {
			case "note":
				return order, set(s, get(s)+what+";")
			case "send":
				return order, goldenOrder.EffectOn(c, "peer", "note "+what)
			case "set":
				return order, goldenOrder.Schedule(c, what, goldenAlarm, "note "+what)
			case "fail":
				return "", &raftonce.ServiceError{Code: 7, Message: what}
			default:
				return order, c.EffectOn(verb, []byte(what))
			}
		}),
		typed.OnUpgrade(3, func(s *S, _ *raftonce.Context) { _ = set(s, get(s)+"upgraded;") }),
		typed.OnQuery(goldenNotes, func(s *S, _ *raftonce.QueryContext, _ bool) (string, error) { return get(s), nil }),
	}
}

type goldenMemory struct{ Notes string }

func inGoldenMemory(*testing.T, string) raftonce.Service {
	return typed.NewService(new(goldenMemory), goldenShard(
		func(m *goldenMemory) string { return m.Notes },
		func(m *goldenMemory, notes string) error { m.Notes = notes; return nil })...)
}

func onGoldenDisk(t *testing.T, dir string) raftonce.Service {
	name := []byte("notes")
	state, err := boltstate.Open(filepath.Join(dir, "state.db"), typed.NewHandlers(goldenShard(
		func(tx *bbolt.Tx) string {
			if bucket := tx.Bucket(name); bucket != nil {
				return string(bucket.Get(name))
			}
			return ""
		},
		func(tx *bbolt.Tx, notes string) error {
			bucket, err := tx.CreateBucketIfNotExists(name)
			if err != nil {
				return err
			}
			return bucket.Put(name, []byte(notes))
		})...))
	must(t, err)
	t.Cleanup(func() { must(t, state.Close()) })
	return state
}

// goldenPair is a sender and its receiver, in the directories of those names under dir.
type goldenPair struct {
	dir     string
	service func(t *testing.T, dir string) raftonce.Service
}

func (p goldenPair) config(t *testing.T, name string) raftonce.Config {
	dir := filepath.Join(p.dir, name)
	return raftonce.Config{ID: name, Addr: "127.0.0.1:0", Dir: dir, Service: p.service(t, dir), ServiceVersion: 3, SessionTTL: time.Hour, Logger: quiet}
}

func (p goldenPair) start(t *testing.T, sending raftonce.Config, handle raftonce.EffectHandler) (sender, receiver *raftonce.Node) {
	receiver = startAlone(t, p.config(t, "receiver"))
	sending.Effects = handle
	sending.Links = map[string]raftonce.ClientConfig{"peer": {Addrs: []string{receiver.Addr()}, Name: "sender", Logger: quiet}}
	return startAlone(t, sending), receiver
}

func goldenOrders(t *testing.T, when string) (cmds []wire.Command) {
	for _, order := range []string{"note ", "note ", "fail ", "set timer "} {
		body, err := goldenOrder.Encode(order + when)
		must(t, err)
		cmds = append(cmds, wire.Command{Body: body, Key: []byte(order + when)})
	}
	return cmds
}

// greetInProtocol2 needs a node that takes sessions already.
func greetInProtocol2(t *testing.T, node *raftonce.Node, first wire.Message) *rawClient {
	raw, _ := rawOffer(t, node.Addr(), 2)
	raw.send(first)
	raw.send(&wire.Confirm{Epoch: as[*wire.Welcome](t, raw.next()).Epoch})
	return raw
}

// wantGoldenAcks sends the orders of one half of the history, for the first time or again.
func wantGoldenAcks(t *testing.T, raw *rawClient, first uint64, when string) {
	raw.send(batchOf(first, goldenOrders(t, when)...))
	var got []string
	for _, encoded := range as[*wire.Acks](t, raw.next()).Replies {
		reply, err := wire.DecodeReply(encoded)
		must(t, err)
		got = append(got, fmt.Sprint(reply.Replayed, reply.Code, bytes.HasSuffix(reply.Body, []byte(when))))
	}
	wantStrings(t, "acks", got, "false 0 true", "true 0 true", "false 7 true", "false 0 true")
}

// write takes a snapshot halfway, so that both it and the log have some of everything.
func (p goldenPair) write(t *testing.T) {
	sender, receiver := p.start(t, p.config(t, "sender"), func(_ context.Context, effect raftonce.Effect) error {
		if effect.Lane == "stuck" {
			return errors.New("not now")
		}
		return goldenOrder.Report(effect, "note report "+string(effect.Body))
	})
	client := dial(t, sender.Addr())
	order := func(waiting int, orders ...string) {
		for _, one := range orders {
			_, err := goldenOrder.Submit(bounded(t), client, one)
			must(t, err)
		}
		harness.WaitFor(t, "the lanes to drain", func() bool { return sender.Status().Effects == waiting })
	}
	raw := greetInProtocol2(t, sender, &wire.Open{ID: goldenSession.ID})
	wantGoldenAcks(t, raw, 1, "early")
	order(1, "shop early", "send early", "stuck early")
	must(t, errors.Join(sender.Raft().Snapshot().Error(), receiver.Raft().Snapshot().Error()))
	wantGoldenAcks(t, raw, 5, "late")
	order(2, "shop late", "send late", "stuck late")
	must(t, receiver.Close())
	order(3, "send waiting")
	must(t, errors.Join(client.Close(), sender.Close()))

	// A backup takes a snapshot, so it comes from a copy.
	again := goldenPair{copyOfDir(t, p.dir), p.service}
	must(t, os.WriteFile(filepath.Join(p.dir, "backup"), takeBackup(t, startAlone(t, again.config(t, "sender"))), 0o644))
}

func (p goldenPair) read(t *testing.T, restored bool) {
	sending, effects := p.config(t, "sender"), make(chan string, 16)
	if restored {
		backup, err := os.ReadFile(filepath.Join(p.dir, "backup"))
		must(t, err)
		sending = p.config(t, "restored")
		sending.Addr = listen(t).Addr().String()
		must(t, raftonce.Restore(sending, bytes.NewReader(backup), nil))
		sending.Addr = ""
	}
	sender, receiver := p.start(t, sending, func(_ context.Context, effect raftonce.Effect) error {
		effects <- effect.Lane + " " + string(effect.Body)
		return nil
	})
	wantStrings(t, "effects", []string{harness.Receive(t, "an effect", effects), harness.Receive(t, "an effect", effects)}, "stuck early", "stuck late")
	harness.WaitFor(t, "the link to drain", func() bool { return sender.Status().Effects == 0 })
	client := dial(t, sender.Addr())
	if !restored {
		raw := greetInProtocol2(t, sender, &wire.Resume{Session: wire.Session{ID: goldenSession.ID, Epoch: 2}})
		wantGoldenAcks(t, raw, 1, "early")
		wantGoldenAcks(t, raw, 5, "late")
	}
	for _, order := range []string{"note early", "note late"} {
		_, err := goldenOrder.Submit(bounded(t), client, order, raftonce.WithKey(order))
		must(t, err)
	}
	setLogTime(t, sender, goldenAlarm)
	for node, want := range map[*raftonce.Node]string{
		sender:   "upgraded;early;report early;late;report late;timer early;timer late;",
		receiver: "upgraded;early;late;waiting;",
	} {
		notes, err := goldenNotes.Ask(bounded(t), dial(t, node.Addr()), true)
		if status := node.Status(); err != nil || notes != want || status.DivergedAt != 0 || status.ServiceVersion != 3 {
			t.Errorf("the notes are %q, with the error %v and %+v; want %q", notes, err, status, want)
		}
	}
}

func TestGoldenShardsAreStillRead(t *testing.T) {
	t.Parallel()
	for name, service := range map[string]func(*testing.T, string) raftonce.Service{"shards": inGoldenMemory, "shards-on-disk": onGoldenDisk} {
		for format := 2; format <= wire.Format; format++ {
			t.Run(fmt.Sprint(name, ", format ", format), func(t *testing.T) {
				path := golden(t, format, name, func(t *testing.T, path string) {
					if !t.Run("writing", goldenPair{path, service}.write) { // whose end closes the databases
						t.FailNow()
					}
				})
				t.Run("as they were", func(t *testing.T) { goldenPair{copyOfDir(t, path), service}.read(t, false) })
				t.Run("from the backup", func(t *testing.T) { goldenPair{copyOfDir(t, path), service}.read(t, true) })
			})
		}
	}
}
