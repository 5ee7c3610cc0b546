package rig

import (
	"log/slog"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// greeter emits an effect for each session, and so changes the hash.
type greeter struct{ raftonce.Service }

func (greeter) SessionOpened(c *raftonce.Context, _ raftonce.Session)                { c.Effect([]byte("hello")) }
func (greeter) SessionEnded(*raftonce.Context, raftonce.Session, raftonce.EndReason) {}

// One replica reports an entry before the format rises, as when it is sent a snapshot, and the other after.
func TestHashThatStartsAgainAtFormat2IsNoDifference(t *testing.T) {
	settings := &wire.Settings{
		SessionTTL: time.Hour, MaxSessions: 8, WindowCommands: 1, WindowBytes: 1 << 20,
		MaxMessageBytes: 1 << 10, MaxTimers: 1, MaxEventBytes: 1 << 20, MaxBacklogBytes: 1 << 20,
	}
	entries := [][]wire.Record{{settings, &wire.Open{ID: [16]byte{1}}}, {&wire.Versions{Format: 2}}}
	journal := newJournal(nil)
	for applied, id := range []string{"before", "after"} {
		s := &spy{Inner: wrap.Inner{Service: greeter{}}, id: id, reporter: journal}
		m := fsm.New(s, slog.New(slog.DiscardHandler)).(*replica.Machine)
		s.machine.Store(m)
		for i, records := range entries[:applied+1] {
			m.Apply(&raft.Log{Index: uint64(i + 1), Term: 1, Data: harness.Entry(&wire.Entry{Records: records})})
		}
		s.report()
	}
	if journal.entries[1].id != "before" || journal.difference != nil {
		t.Errorf("the journal has %+v, and says: %v", journal.entries[1], journal.difference)
	}
}
