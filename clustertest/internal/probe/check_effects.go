package probe

import "github.com/raftonce/raftonce/internal/queue"

// keptEffects is how many IDs of a lane are remembered: far more than a deposed leader can be behind.
const keptEffects = 1 << 14

// laneModel is what the handler and the service have seen of one lane.
type laneModel struct {
	handled  uint64 // every effect through this number
	ids      map[uint64]string
	numberOf map[string]uint64
	owed     []uint64 // effects whose reports have yet to come
}

// resumeEffects forgets all effects of its lane before h.
func (c *checker) resumeEffects(h handling) {
	l := &c.lanes[h.lane]
	l.ids, l.numberOf, l.handled = nil, nil, h.n-1
	c.checkEffect(h)
}

// checkEffect allows repeats at any time: a deposed leader may be far behind.
func (c *checker) checkEffect(h handling) {
	l := &c.lanes[h.lane]
	if l.ids == nil {
		l.ids, l.numberOf = map[uint64]string{}, map[string]uint64{}
	}
	if other, known := l.numberOf[h.id]; known && other != h.n {
		c.fail("in lane %d, effects %d and %d share the ID %s", h.lane, other, h.n, h.id)
	}
	if h.n <= l.handled {
		if id, known := l.ids[h.n]; known && id != h.id {
			c.fail("in lane %d, effect %d changed its ID from %s to %s", h.lane, h.n, id, h.id)
		}
		return
	}
	if h.n > l.handled+1 {
		c.fail("in lane %d, effect %d was lost or overtaken", h.lane, l.handled+1)
	}
	l.handled, l.ids[h.n], l.numberOf[h.id] = h.n, h.id, h.n
	c.Totals.Effects++
	if h.n > keptEffects {
		delete(l.numberOf, l.ids[h.n-keptEffects])
		delete(l.ids, h.n-keptEffects)
	}
}

// checkReport needs only the service's own notes, and so holds across a restore.
func (c *checker) checkReport(n note) {
	if n.Kind != effect && n.Kind != reported {
		return
	}
	switch l := &c.lanes[n.Key]; {
	case n.Kind == effect:
		if n.reports() {
			l.owed = append(l.owed, n.N)
		}
	case !n.Done:
		c.fail("in lane %d, the report of effect %d had another origin", n.Key, n.N)
	case len(l.owed) == 0 || n.N < l.owed[0]:
		c.fail("in lane %d, the report of effect %d came twice", n.Key, n.N)
	case queue.Pop(&l.owed) != n.N:
		c.fail("in lane %d, the report before that of effect %d was lost or overtaken", n.Key, n.N)
	default:
		c.Totals.Reports++
	}
}

func (c *checker) noteMessage(n note) {
	switch {
	case n.Kind == post:
		c.Posted = append(c.Posted, n.N)
	case n.Kind == arrived && !n.Done:
		c.fail("message %d arrived, and its origin names no link", n.N)
	case n.Kind == arrived:
		c.Arrived = append(c.Arrived, n.N)
	}
}
