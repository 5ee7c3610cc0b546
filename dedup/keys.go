package dedup

import (
	"fmt"
	"iter"
	"slices"
	"time"
)

// KeyCost is what a key counts for in [Bound].Bytes, beyond its name and its reply.
const KeyCost = 128

// Key is what [Keys] remembers of one command.
type Key struct {
	Name string
	// Fingerprint tells a retry from another command under the same name. Use a hash of the command.
	Fingerprint [16]byte
	// Index is yours, and is only stored: for example that of the entry which ran the command.
	Index uint64
	// Expires is a reading of a clock that is the same on every replica, such as one kept in the log.
	Expires time.Duration
	// Reply is set by Do.
	Reply []byte
}

// Keys is a table of idempotency keys. The zero Keys is empty.
//
// Give each command to [Keys.Do], and call [Keys.Expire] as the log's time moves on.
type Keys struct {
	byName map[string]*Key // a key is never modified, so All may share it
	order  []*Key          // oldest first
	bytes  int             // the sum of the keys' costs
	size   Size
}

func (t *Keys) cost(k *Key) int { return KeyCost + len(k.Name) + t.size.of(k.Reply) }

// NewKeys is the inverse of [Keys.All]. It fails if two rows have one name.
func NewKeys(rows iter.Seq[Key]) (*Keys, error) {
	t := new(Keys)
	for key := range rows {
		t.order = append(t.order, &key)
		t.bytes += t.cost(&key)
	}
	// Sizing the map once keeps the time to read a snapshot in proportion to its size.
	t.byName = make(map[string]*Key, len(t.order))
	for i, key := range t.order {
		if t.byName[key.Name] = key; len(t.byName) <= i {
			return nil, fmt.Errorf("dedup: two rows have the key %q", key.Name)
		}
	}
	return t, nil
}

// All returns the keys as they are now, oldest first, for a snapshot. It takes little time even
// for millions, and the result may be read on another goroutine while the table changes. No
// encoder can store an iterator: write each key, or slices.Collect them first.
func (t *Keys) All() iter.Seq[Key] {
	keys := slices.Clone(t.order)
	return func(yield func(Key) bool) {
		for _, key := range keys {
			if !yield(*key) {
				return
			}
		}
	}
}

// SizeBy has replies count for what size says, those that are stored too.
func (t *Keys) SizeBy(size Size) {
	t.size, t.bytes = size, 0
	for _, key := range t.order {
		t.bytes += t.cost(key)
	}
}

// Len is the number of keys.
func (t *Keys) Len() int { return len(t.order) }

// Bytes is what they count for.
func (t *Keys) Bytes() int { return t.bytes }

// Has reports whether a key with that name is stored.
func (t *Keys) Has(name string) bool { return t.byName[name] != nil }

// Do calls run if key's name is new, and stores key with the reply. If run returns false for
// keep, nothing is stored and the name stays free: that is for a command which you turn away
// unapplied. run must not use the table.
//
// The verdict is [Ran], or [Duplicate] with the key as it was first stored, or else [Reused] or
// [Full]. A full table refuses new keys, since forgetting an old one early would break its promise.
func (t *Keys) Do(key Key, bound Bound, run func() (reply []byte, keep bool)) (Key, Verdict) {
	switch first := t.byName[key.Name]; {
	case first != nil && first.Fingerprint == key.Fingerprint:
		return *first, Duplicate
	case first != nil:
		return Key{}, Reused
	case !bound.hasRoom(t.Len(), t.bytes):
		return Key{}, Full
	}
	var keep bool
	if key.Reply, keep = run(); keep {
		t.store(key)
	}
	return key, Ran
}

func (t *Keys) store(key Key) {
	if t.byName == nil {
		t.byName = map[string]*Key{}
	}
	t.byName[key.Name] = &key
	t.order = append(t.order, &key)
	t.bytes += t.cost(&key)
}

// Expire forgets the oldest keys, for as long as their Expires is before now. So a key that
// was stored after one with a later Expires is kept longer than it asked, and never shorter.
func (t *Keys) Expire(now time.Duration) {
	for len(t.order) > 0 && t.order[0].Expires < now {
		delete(t.byName, t.order[0].Name)
		t.bytes -= t.cost(t.order[0])
		t.order[0] = nil
		t.order = t.order[1:]
	}
	if len(t.order) == 0 {
		*t = Keys{size: t.size} // a map never shrinks
	}
}
