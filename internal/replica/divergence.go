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

	marks  [256]wire.Mark // a ring
	next   int
	agreed uint64 // the last index at which the hashes were equal
}

func (d *divergence) reset() {
	d.foundAt.Store(0)
	d.next, d.agreed = 0, 0
	clear(d.marks[:])
}

func (d *divergence) add(mark wire.Mark) {
	d.marks[d.next] = mark
	d.next = (d.next + 1) % len(d.marks)
}

func (d *divergence) find(index uint64) (wire.Mark, bool) {
	for back := range len(d.marks) {
		mark := d.marks[(d.next+len(d.marks)-1-back)%len(d.marks)]
		if mark.Index <= index {
			return mark, mark.Index == index && index != 0
		}
	}
	return wire.Mark{}, false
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
		log.Error("this replica differs from the leader's: the service is not deterministic, or the nodes run different code",
			"index", ours.Index, "agreed_through", d.agreed)
	}
}
