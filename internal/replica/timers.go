package replica

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/wire"
)

// timers holds what services have scheduled.
type timers struct {
	byKey map[timerKey]*timer
	queue queue.Heap[*timer] // all of byKey, but for those that the current entry is firing
	// changed, unless it is nil, has by number those whose rows are out of date. One that is gone is nil.
	changed map[uint64]*timer
}

// A key belongs to the service that scheduled it.
type timerKey struct {
	owner wire.Owner
	key   string
}

type timer struct {
	wire.TimerItem     // never modified, so a snapshot may read it
	place          int // in the heap
}

func (t *timer) key() timerKey { return timerKey{t.Owner, t.Key} }

func (t *timers) put(item wire.TimerItem) {
	if t.byKey == nil {
		t.byKey = map[timerKey]*timer{}
	}
	added := &timer{TimerItem: item}
	t.remove(added.key())
	t.byKey[added.key()] = added
	t.queue.Put(added)
	t.note(added.Number, added)
}

func (t *timers) note(number uint64, now *timer) {
	if t.changed != nil {
		t.changed[number] = now
	}
}

func (t *timers) remove(key timerKey) bool {
	old := t.byKey[key]
	if old == nil {
		return false
	}
	delete(t.byKey, key)
	t.note(old.Number, nil)
	t.queue.Remove(old)
	return true
}

// next is the time of the earliest timer.
func (t *timers) next() int64 {
	if len(t.queue) == 0 {
		return math.MaxInt64
	}
	return t.queue[0].At
}

// takeDue returns the timers that an entry will fire. They are chosen before
// any fires, so one that keeps scheduling itself in the past neither stops the
// cluster nor starves the others.
func (t *timers) takeDue(now int64) (due []*timer) {
	for len(due) < maxDeliveries && len(t.queue) > 0 && t.next() <= now {
		due = append(due, t.queue.Take())
	}
	return due
}

// removeDue removes a timer that takeDue has returned. It returns false if an
// earlier one has just cancelled or rescheduled it.
func (t *timers) removeDue(due *timer) bool { return t.byKey[due.key()] == due && t.remove(due.key()) }

// Schedule sets a timer, in place of any with the same key.
func (c *Invocation) Schedule(key string, at time.Time, msg []byte) {
	s := c.state
	if !c.fits("a timer's key", len(key), wire.MaxLabel) || !c.fits("a timer", len(msg), s.Settings.MaxMessageBytes) {
		return
	}
	if c.running() >= wire.TooDeep {
		c.drop(fmt.Errorf("%w: dropped a timer of a service within more than %d groups", wire.ErrTooLarge, wire.MaxNesting))
		return
	}
	if limit := s.Settings.MaxTimers; !c.removeTimer(key) && len(s.timers.byKey) >= limit {
		c.drop(fmt.Errorf("%w: dropped a timer, as there are %d already", wire.ErrTooLarge, limit))
		return
	}
	s.LastTimer++
	item := wire.TimerItem{Owner: c.running(), Key: strings.Clone(key), At: wire.Nanos(at), Number: s.LastTimer, Body: bytes.Clone(msg)}
	s.timers.put(item)
	s.mix(hashTimer, []byte(key))
	s.mix(hashTimer, msg)
	s.mixNumber(uint64(item.At))
}

// Cancel removes a timer, and reports whether there was one.
func (c *Invocation) Cancel(key string) bool {
	c.state.mix(hashCancel, []byte(key))
	return c.removeTimer(key)
}

// removeTimer also finds a timer that was set before the format rose.
func (c *Invocation) removeTimer(key string) bool {
	timers := &c.state.timers
	return timers.remove(timerKey{c.running(), key}) || timers.remove(timerKey{wire.Owner(c.entered), key})
}

// compareTimers gives the order of firing.
func compareTimers(a, b *timer) int {
	if a.At != b.At {
		return cmp.Compare(a.At, b.At)
	}
	return cmp.Compare(a.Number, b.Number)
}

func (t *timer) Before(other *timer) bool { return compareTimers(t, other) < 0 }
func (t *timer) Place() *int              { return &t.place }
