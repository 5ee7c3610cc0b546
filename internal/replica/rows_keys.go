package replica

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/raftonce/raftonce/dedup"
	"github.com/raftonce/raftonce/internal/wire"
)

// leastSweep is how many expired keys a commit deletes, beyond two for each that it adds.
const leastSweep = 1024

// diskKeys is a key table that is looked up in rows. Its verdicts are those of a dedup.Keys.
//
// A key expires by being counted out, and its rows are deleted later: one tick can expire
// millions, which no transaction should have to hold.
type diskKeys struct {
	rows  *rows
	place *wire.Place // has the counts
	added uint64      // since the last sweep
	size  dedup.Size  // or nil
}

func orderKey(number uint64) []byte { return wire.NumberedKey([]byte{wire.KeyOrderRow}, number) }

func (k *diskKeys) Len() int   { return int(k.place.NextKey - k.place.FirstKey) }
func (k *diskKeys) Bytes() int { return k.place.KeyBytes }

func (k *diskKeys) find(name string) (stored wire.StoredKey, live bool) {
	found := k.rows.read(wire.NamedKey(wire.KeyRow, name), &stored)
	return stored, found && stored.Number >= k.place.FirstKey
}

// Has, like Do, lets no command run once the database has failed.
func (k *diskKeys) Has(name string) bool {
	_, live := k.find(name)
	return live || k.rows.err != nil
}

func (k *diskKeys) Do(key dedup.Key, bound dedup.Bound, run func() (reply []byte, keep bool)) (dedup.Key, dedup.Verdict) {
	switch first, live := k.find(key.Name); {
	case live && first.Fingerprint == key.Fingerprint:
		key.Index, key.Reply = first.Index, first.Reply
		return key, dedup.Duplicate
	case live:
		return dedup.Key{}, dedup.Reused
	case k.Len() >= bound.Replies || k.Bytes() >= bound.Bytes || k.rows.err != nil:
		return dedup.Key{}, dedup.Full
	}
	var keep bool
	if key.Reply, keep = run(); keep {
		k.store(key)
	}
	return key, dedup.Ran
}

// store takes keys, oldest first.
func (k *diskKeys) store(keys ...dedup.Key) {
	first, byName := k.place.NextKey, make([]int, 0, 1)
	for i, key := range keys {
		cost := k.cost(key.Name, key.Reply)
		k.rows.write(orderKey(k.place.NextKey), &wire.KeyOrder{Name: key.Name, Expires: key.Expires, Cost: cost})
		k.place.NextKey++
		k.place.KeyBytes += cost
		k.added++
		byName = append(byName, i)
	}
	slices.SortFunc(byName, func(a, b int) int { return strings.Compare(keys[a].Name, keys[b].Name) })
	for _, i := range byName {
		key := keys[i]
		k.rows.write(wire.NamedKey(wire.KeyRow, key.Name), &wire.StoredKey{Number: first + uint64(i), Fingerprint: key.Fingerprint, Index: key.Index, Reply: key.Reply})
	}
}

func (k *diskKeys) cost(name string, reply []byte) int {
	if k.size != nil {
		return dedup.KeyCost + len(name) + k.size(reply)
	}
	return dedup.KeyCost + len(name) + len(reply)
}

// SizeBy reads every key, a page at a time, and writes those whose cost changes.
func (k *diskKeys) SizeBy(size dedup.Size) {
	k.size = size
	for number := k.place.FirstKey; number < k.place.NextKey; {
		var page []wire.KeyOrder
		k.inOrder(number, func(order wire.KeyOrder) bool {
			page = append(page, order)
			return len(page) < leastSweep
		})
		if len(page) == 0 {
			return // the database has failed
		}
		for _, order := range page {
			stored, _ := k.find(order.Name)
			if cost := k.cost(order.Name, stored.Reply); cost != order.Cost {
				k.place.KeyBytes += cost - order.Cost
				order.Cost = cost
				k.rows.write(orderKey(number), &order)
			}
			number++
		}
	}
}

// inOrder visits the keys from a number on. each must not use the database.
func (k *diskKeys) inOrder(from uint64, each func(wire.KeyOrder) bool) {
	var order wire.KeyOrder
	k.rows.scan(orderKey(from), wire.KeyOrderRow+1, func(key, value []byte) bool {
		return k.rows.decode(key, value, &order) && each(order)
	})
}

func (k *diskKeys) Expire(now time.Duration) {
	if k.Len() == 0 {
		return
	}
	k.inOrder(k.place.FirstKey, func(order wire.KeyOrder) bool {
		if order.Expires < now {
			k.place.FirstKey++
			k.place.KeyBytes -= order.Cost
		}
		return order.Expires < now
	})
}

func (k *diskKeys) swept() bool { return k.place.SweptKey == k.place.FirstKey }

// sweep deletes the rows of some keys that have expired.
func (k *diskKeys) sweep() {
	count := min(k.place.FirstKey-k.place.SweptKey, leastSweep+2*k.added)
	if k.added = 0; count == 0 {
		return
	}
	var names []string
	k.inOrder(k.place.SweptKey, func(order wire.KeyOrder) bool {
		names = append(names, order.Name)
		return uint64(len(names)) < count
	})
	for _, name := range names {
		if _, live := k.find(name); !live { // or else the name has been used again
			k.rows.delete(wire.NamedKey(wire.KeyRow, name))
		}
		k.rows.delete(orderKey(k.place.SweptKey))
		k.place.SweptKey++
	}
}

// All reads every key into memory, which only a comparison of replicas needs.
func (k *diskKeys) All() iter.Seq[dedup.Key] {
	var keys []dedup.Key
	k.inOrder(k.place.FirstKey, func(order wire.KeyOrder) bool {
		keys = append(keys, dedup.Key{Name: order.Name, Expires: order.Expires})
		return true
	})
	for i := range keys {
		stored, _ := k.find(keys[i].Name)
		keys[i].Fingerprint, keys[i].Index, keys[i].Reply = stored.Fingerprint, stored.Index, stored.Reply
	}
	return slices.Values(keys)
}
