package dedup

import (
	"slices"
	"time"
)

// KeyCost is what a key counts for beyond its name and reply.
const KeyCost = 128

// Key is the memory of one keyed command. It is never modified once recorded.
type Key struct {
	Name        string
	Fingerprint [16]byte      // of the command
	Index       uint64        // of the entry that ran it
	Expires     time.Duration // on the caller's clock
	Reply       []byte
}

func (k *Key) cost() int { return KeyCost + len(k.Name) + len(k.Reply) }

// Keys is the table of idempotency keys. The zero Keys is empty.
type Keys struct {
	byName map[string]*Key
	order  []*Key // oldest first
	bytes  int    // the sum of the keys' costs
}

// NewKeys returns the table whose All was that. It sizes its map once, which
// keeps the time to read a snapshot in proportion to its size.
func NewKeys(all []*Key) Keys {
	t := Keys{byName: make(map[string]*Key, len(all)), order: all[:0]}
	for _, key := range all {
		t.Record(key)
	}
	return t
}

// Len is the number of keys.
func (t *Keys) Len() int { return len(t.order) }

// Bytes is what they count for.
func (t *Keys) Bytes() int { return t.bytes }

// All returns the keys, oldest first, in a slice of their own.
func (t *Keys) All() []*Key { return slices.Clone(t.order) }

// Judge returns Run, Duplicate with the stored key, Reused or Full. A full
// table refuses new keys: to forget an old one early would break its promise.
func (t *Keys) Judge(name string, fingerprint [16]byte, bound Bound) (Verdict, *Key) {
	switch key := t.byName[name]; {
	case key != nil && key.Fingerprint == fingerprint:
		return Duplicate, key
	case key != nil:
		return Reused, nil
	case t.Len() >= bound.Replies || t.bytes >= bound.Bytes:
		return Full, nil
	}
	return Run, nil
}

// Record stores a key whose verdict was Run.
func (t *Keys) Record(key *Key) {
	if t.byName == nil {
		t.byName = map[string]*Key{}
	}
	t.byName[key.Name] = key
	t.order = append(t.order, key)
	t.bytes += key.cost()
}

// Expire forgets the oldest keys, for as long as they have expired. After the
// retention is shortened, a key may so be kept longer than asked, never shorter.
func (t *Keys) Expire(now time.Duration) {
	for len(t.order) > 0 && t.order[0].Expires < now {
		delete(t.byName, t.order[0].Name)
		t.bytes -= t.order[0].cost()
		t.order[0] = nil
		t.order = t.order[1:]
	}
	if len(t.order) == 0 {
		*t = Keys{} // a map never shrinks
	}
}
