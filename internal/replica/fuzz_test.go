package replica_test

import (
	"bytes"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// FuzzRestore mutates a snapshot's items and then gives them a right checksum,
// which would otherwise stop nearly every mutation. What a machine restores, it
// must write in a form that restores to the same.
func FuzzRestore(f *testing.F) {
	start := append([]byte(wire.SnapshotMagic), wire.Layout)
	var sound bytes.Buffer
	w := wire.NewItemWriter(&sound)
	for _, item := range []wire.Item{
		&wire.Head{Settings: settings, Index: 9, LastEpoch: 1, LastTimer: 1},
		&wire.SessionItem{Session: wire.Session{ID: [16]byte{1}, Epoch: 1}, Name: "name", TTL: time.Second, Floor: 2},
		&wire.ReplyItem{Reply: wire.Reply{}.Encode()},
		&wire.MailboxItem{EventFloor: wire.EventFloor{Subscription: 1}},
		&wire.EventItem{Event: []byte("event")},
		&wire.NameItem{Name: "name", Epoch: 1, Cursor: []byte("cursor")},
		&wire.KeyItem{Name: "key", Index: 3, Expires: time.Second, Reply: wire.Reply{}.Encode()},
		&wire.TimerItem{At: 5, Number: 1, Key: "timer", Body: []byte("due")},
		&wire.OfferItem{Body: []byte("offer")},
		&wire.EffectItem{Position: wire.Position{Number: 1}, Body: []byte("effect")},
		&wire.LanesItem{Era: 1, Last: 2},
		&wire.LinkItem{Lane: "lane", Sender: 1},
		&wire.LaneEffectItem{Position: wire.Position{Era: 1, Number: 2}, Lane: "lane"},
	} {
		w.Put(item)
	}
	if err := w.Close(); err != nil {
		f.Fatal(err)
	}
	seed, err := io.ReadAll(wire.NewSectionReader(bytes.NewReader(sound.Bytes()[len(start):])))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Add(seed[:len(seed)/2])

	f.Fuzz(func(t *testing.T, items []byte) {
		snapshot := bytes.NewBuffer(bytes.Clone(start))
		for _, section := range [][]byte{items, []byte("null")} {
			if err := wire.WriteSection(snapshot, bytes.NewReader(section)); err != nil {
				t.Fatal(err)
			}
		}
		first, err := rewritten(snapshot.Bytes())
		if err != nil {
			if bytes.Equal(items, seed) || strings.Contains(err.Error(), "panic") {
				t.Fatal(err)
			}
			return
		}
		if second, err := rewritten(first); err != nil || !bytes.Equal(first, second) {
			t.Fatalf("the snapshot %x is restored as %x, with the error %v", first, second, err)
		}
	})
}

// rewritten restores a snapshot, and returns the machine's own.
func rewritten(snapshot []byte) ([]byte, error) {
	machine := fsm.New(new(list), slog.New(slog.DiscardHandler))
	if err := machine.Restore(io.NopCloser(bytes.NewReader(snapshot))); err != nil {
		return nil, err
	}
	view, err := machine.Snapshot()
	if err != nil {
		return nil, err
	}
	defer view.Release()
	var written bytes.Buffer
	err = view.(*replica.Snapshot).Write(&written)
	return written.Bytes(), err
}
