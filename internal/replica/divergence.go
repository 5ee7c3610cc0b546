package replica

import "github.com/raftonce/raftonce/internal/wire"

// history is this replica's running hash after each of its latest entries. Each
// entry carries the leader's hash from a few entries before, to compare with.
// It is not replicated state.
type history struct {
	marks  [256]wire.Mark
	next   int
	agreed uint64 // the last index at which the hashes were equal
}

func (h *history) add(mark wire.Mark) {
	h.marks[h.next] = mark
	h.next = (h.next + 1) % len(h.marks)
}

func (h *history) find(index uint64) (wire.Mark, bool) {
	for back := range len(h.marks) {
		mark := h.marks[(h.next+len(h.marks)-1-back)%len(h.marks)]
		if mark.Index <= index {
			return mark, mark.Index == index && index != 0
		}
	}
	return wire.Mark{}, false
}

// compare reports, once, that this replica differs from the leader's. It does not
// stop: it cannot tell which of the two is wrong.
func (m *Machine) compare(leaders wire.Mark) {
	ours, found := m.history.find(leaders.Index)
	switch {
	case !found || m.diverged.Load() != 0:
	case ours.Hash == leaders.Hash:
		m.history.agreed = ours.Index
	default:
		m.diverged.Store(ours.Index)
		m.log.Error("this replica differs from the leader's: the service is not deterministic, or the nodes run different code",
			"index", ours.Index, "agreed_through", m.history.agreed)
	}
}

// Diverged is the index by which this replica was found to differ, or 0.
func (m *Machine) Diverged() uint64 { return m.diverged.Load() }
