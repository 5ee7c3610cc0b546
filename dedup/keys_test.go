package dedup_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/raftonce/raftonce/dedup"
)

// keyList is the model of a key table: the keys, oldest first.
type keyList []*dedup.Key

func (l keyList) bytes() (n int) {
	for _, k := range l {
		n += dedup.KeyCost + len(k.Name) + len(k.Reply)
	}
	return n
}

func (l keyList) judge(name string, fingerprint [16]byte, bound dedup.Bound) (dedup.Verdict, *dedup.Key) {
	for _, k := range l {
		if k.Name == name && k.Fingerprint == fingerprint {
			return dedup.Duplicate, k
		} else if k.Name == name {
			return dedup.Reused, nil
		}
	}
	if len(l) < bound.Replies && l.bytes() < bound.Bytes {
		return dedup.Run, nil
	}
	return dedup.Full, nil
}

func TestKeysAgreeWithAPlainList(t *testing.T) {
	seen := map[dedup.Verdict]bool{}
	for seed := range uint64(50) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			bound := dedup.Bound{Replies: 1 + rng.IntN(6), Bytes: 1 + rng.IntN(8*dedup.KeyCost)}
			var keys dedup.Keys
			var list keyList
			for now := range time.Duration(300) {
				key := &dedup.Key{
					Name:        fmt.Sprint(rng.IntN(8)),
					Fingerprint: [16]byte{15: byte(rng.IntN(2))},
					Expires:     now + time.Duration(rng.IntN(20)),
					Reply:       make([]byte, rng.IntN(50)),
				}
				got, stored := keys.Judge(key.Name, key.Fingerprint, bound)
				if want, wantStored := list.judge(key.Name, key.Fingerprint, bound); got != want || stored != wantStored {
					t.Fatalf("at %d, Judge(%q) = %d, %+v; want %d, %+v", now, key.Name, got, stored, want, wantStored)
				}
				if seen[got] = true; got == dedup.Run {
					keys.Record(key)
					list = append(list, key)
				}
				if rng.IntN(3) == 0 {
					taken := keys.All()
					if keys.Expire(now); !slices.Equal(taken, list) {
						t.Fatalf("at %d, Expire changed the keys taken for a snapshot", now)
					}
					for len(list) > 0 && now > list[0].Expires {
						list = list[1:]
					}
				}
				if !slices.Equal(keys.All(), list) || keys.Len() != len(list) || keys.Bytes() != list.bytes() {
					t.Fatalf("at %d there are %d keys of %d bytes; want %d of %d", now, keys.Len(), keys.Bytes(), len(list), list.bytes())
				}
			}
		})
	}
	if !seen[dedup.Run] || !seen[dedup.Duplicate] || !seen[dedup.Reused] || !seen[dedup.Full] {
		t.Errorf("the histories reached only the verdicts %v", seen)
	}
}
