package replica_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// Each timer and each key has a label, and a message or a reply, of these sizes.
const (
	labelBytes = 16
	bodyBytes  = 16
	perEntry   = 1000 // commands
)

// scheduler holds no state, so all that is measured is the library's.
type scheduler struct{}

var payload = make([]byte, bodyBytes)

// Apply sets a timer if cmd has a label and a time.
func (scheduler) Apply(c *fsm.Context, cmd []byte) ([]byte, error) {
	if len(cmd) > labelBytes {
		c.Schedule(string(cmd[:labelBytes]), time.Unix(0, int64(binary.BigEndian.Uint64(cmd[labelBytes:]))), payload)
	}
	return payload, nil
}

func (scheduler) Snapshot() (io.WriterTo, error) { return new(bytes.Buffer), nil }
func (scheduler) Restore(io.Reader) error        { return nil }

// table is a machine that holds size items. Each entry takes one nanosecond of
// the log's time.
type table struct {
	*replica.Machine
	b       *testing.B
	rng     *rand.Rand
	size    int
	index   uint64
	made    int // labels
	applied time.Duration
}

func label(n int) []byte { return fmt.Appendf(nil, "%0*d", labelBytes, n) }

func (t *table) newLabel() []byte { t.made++; return label(t.made) }
func (t *table) oldLabel() []byte { return label(t.made - t.rng.IntN(t.size)) }

// lifetime is the number of entries after which an item must go, to keep the size steady.
func (t *table) lifetime() int { return t.size / perEntry }

func timerAt(label []byte, at uint64) wire.Command {
	return wire.Command{Body: binary.BigEndian.AppendUint64(label, at)}
}

func (t *table) distant() uint64 { return 1<<40 + t.rng.Uint64N(1<<40) }

func (t *table) apply(records ...wire.Record) {
	t.index++
	entry := &raft.Log{Index: t.index, Data: harness.Entry(&wire.Entry{Step: 1, Records: records})}
	start := time.Now()
	response := t.Apply(entry)
	t.applied += time.Since(start)
	if err, failed := response.(error); failed {
		t.b.Fatal(err)
	}
}

func (t *table) applyCommands(command func(*table) wire.Command, more ...wire.Record) {
	records := make([]wire.Record, perEntry, perEntry+len(more))
	for i := range records {
		records[i] = &wire.Direct{Command: command(t)}
	}
	t.apply(append(records, more...)...)
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// benchTable fills a table, and then runs op on it while its size stays the same.
// It reports the time within Machine.Apply, and the memory beyond the payload
// after op has churned the table.
func benchTable(b *testing.B, fill, op func(*table) wire.Command, more ...wire.Record) {
	for _, size := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			empty := liveBytes()
			machine := fsm.New(scheduler{}, slog.New(slog.DiscardHandler)).(*replica.Machine)
			t := &table{Machine: machine, b: b, rng: rand.New(rand.NewPCG(1, 1)), size: size}
			t.apply(&wire.Settings{
				MaxMessageBytes: 100, MaxTimers: math.MaxInt32, MaxKeys: math.MaxInt32, MaxKeyBytes: math.MaxInt32,
				KeyRetention: time.Duration(t.lifetime() - 1),
			})
			for range t.lifetime() {
				t.applyCommands(fill)
			}

			t.applied = 0
			for b.Loop() {
				t.applyCommands(op, more...)
			}
			b.ReportMetric(float64(t.applied)/float64(b.N*perEntry), "ns/op")
			b.ReportMetric((liveBytes()-empty)/float64(size)-labelBytes-bodyBytes, "extra-B/item")
			if p := t.Progress(); p.Timers+p.Keys != size {
				b.Fatalf("there are %d timers and %d keys; want %d in all", p.Timers, p.Keys, size)
			}
		})
	}
}

func BenchmarkTimers(b *testing.B) {
	b.Run("set and fire", func(b *testing.B) {
		set := func(t *table) wire.Command { return timerAt(t.newLabel(), t.index+1+uint64(t.lifetime())) }
		benchTable(b, set, set)
	})
	b.Run("reschedule at random", func(b *testing.B) {
		benchTable(b,
			func(t *table) wire.Command { return timerAt(t.newLabel(), t.distant()) },
			func(t *table) wire.Command { return timerAt(t.oldLabel(), t.distant()) })
	})
}

func BenchmarkKeys(b *testing.B) {
	record := func(t *table) wire.Command { return wire.Command{Key: t.newLabel()} }
	b.Run("record and expire", func(b *testing.B) { benchTable(b, record, record, new(wire.Tick)) })
	b.Run("replay at random", func(b *testing.B) {
		benchTable(b, record, func(t *table) wire.Command { return wire.Command{Key: t.oldLabel()} })
	})
}
