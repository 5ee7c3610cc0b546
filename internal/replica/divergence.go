package replica

import (
	"log/slog"
	"sync/atomic"

	"github.com/raftonce/raftonce/internal/wire"
)

// divergence finds out if this replica differs from the leader's. It keeps the running
// hash after each of the latest entries, and each entry carries the leader's hash from
// a few entries before. It is not replicated state.
type divergence struct {
	foundAt atomic.Uint64 // the first index at which the hashes differed, or 0; anyone may read it

	marks   [256]mark // a ring
	current mark      // of the entry being applied
	next    int
	agreed  uint64 // the last index at which the hashes were equal
}

// mark is an entry that has applied.
type mark struct {
	wire.Mark
	runs int // of commands, offers, timers and reports
	// These are of the first run.
	origin Origin
	size   int
	start  [96]byte
}

func (d *divergence) noteRun(origin Origin, body []byte) {
	if d.current.runs++; d.current.runs == 1 {
		d.current.origin, d.current.size = origin, len(body)
		copy(d.current.start[:], body)
	}
}

// restart is for a hash that starts again.
func (d *divergence) restart(log *slog.Logger) {
	if at := d.foundAt.Load(); at != 0 {
		log.Warn("the format has risen, and this replica no longer counts as diverged; unless only an error's text differed, run `raftonce mend`", "index", at)
	}
	d.reset()
}

func (d *divergence) reset() {
	d.foundAt.Store(0)
	d.next, d.agreed = 0, 0
	clear(d.marks[:])
}

func (d *divergence) add(applied wire.Mark) {
	d.current.Mark = applied
	d.marks[d.next], d.current = d.current, mark{}
	d.next = (d.next + 1) % len(d.marks)
}

func (d *divergence) back(n int) *mark { return &d.marks[(d.next+len(d.marks)-1-n)%len(d.marks)] }

func (d *divergence) find(index uint64) (wire.Mark, bool) {
	for n := range len(d.marks) {
		if m := d.back(n); m.Index <= index {
			return m.Mark, m.Index == index && index != 0
		}
	}
	return wire.Mark{}, false
}

// suspects describes what has run since the hashes were last equal, through an entry.
func (d *divergence) suspects(through uint64) []any {
	var (
		first *mark
		runs  int
	)
	for n := range len(d.marks) {
		if m := d.back(n); m.Index > d.agreed && m.Index <= through && m.runs > 0 {
			first, runs = m, runs+m.runs
		}
	}
	if first == nil || d.agreed == 0 {
		return nil // a notice or a switch has differed, or something that this process has not seen
	}
	name := "first_candidate"
	if runs == 1 {
		name = "command"
	}
	return []any{"candidates", runs, name, string(first.start[:min(first.size, len(first.start))]), "origin", first.origin.String(), "in_entry", first.Index}
}

// compare reports a difference, once. It does not stop the replica: it cannot tell
// which of the two is wrong.
func (d *divergence) compare(leaders wire.Mark, log *slog.Logger) {
	ours, found := d.find(leaders.Index)
	switch {
	case !found || d.foundAt.Load() != 0:
	case ours.Hash == leaders.Hash:
		d.agreed = ours.Index
	default:
		d.foundAt.Store(ours.Index)
		log.Error("this replica has diverged from the leader's: the service is not deterministic, or the nodes run different code; "+
			"once that is put right, run `raftonce mend`", append([]any{"index", ours.Index, "agreed_through", d.agreed}, d.suspects(ours.Index)...)...)
	}
}
