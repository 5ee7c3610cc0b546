package dedup_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce/dedup"
)

// keysModel is the plainest key table: every key that is kept, oldest first.
type keysModel []dedup.Key

func (m keysModel) bytes() (sum int) {
	for _, key := range m {
		sum += dedup.KeyCost + len(key.Name) + len(key.Reply)
	}
	return sum
}

func (m keysModel) judge(name string, fingerprint [16]byte, bound dedup.Bound) (dedup.Verdict, dedup.Key) {
	for _, key := range m {
		if key.Name == name && key.Fingerprint == fingerprint {
			return dedup.Duplicate, key
		} else if key.Name == name {
			return dedup.Reused, dedup.Key{}
		}
	}
	if len(m) < bound.Replies && m.bytes() < bound.Bytes {
		return dedup.Ran, dedup.Key{}
	}
	return dedup.Full, dedup.Key{}
}

func TestKeysAgreeWithAModel(t *testing.T) {
	seen := map[dedup.Verdict]bool{}
	for seed := range uint64(100) {
		var (
			random = rand.New(rand.NewPCG(seed, 0))
			bound  = dedup.Bound{Replies: 1 + random.IntN(12), Bytes: 1 + random.IntN(2000)}
			keys   = new(dedup.Keys)
			model  keysModel
			now    time.Duration
		)
		for step := range 300 {
			if random.IntN(4) == 0 {
				now += time.Duration(random.IntN(8))
				keys.Expire(now)
				if oldest := slices.IndexFunc(model, func(k dedup.Key) bool { return k.Expires >= now }); oldest >= 0 {
					model = model[oldest:]
				} else {
					model = nil
				}
			}
			name, fingerprint := strconv.Itoa(random.IntN(16)), [16]byte{15: byte(random.IntN(2))}
			want, wantKey := model.judge(name, fingerprint, bound)
			// The retention varies, as it does when settings change.
			key := dedup.Key{Name: name, Fingerprint: fingerprint, Expires: now + time.Duration(random.IntN(30))}
			reply, keep, ran := make([]byte, random.IntN(99)), random.IntN(8) > 0, false
			got, verdict := keys.Do(key, bound, func() ([]byte, bool) {
				ran = true
				return reply, keep
			})
			if seen[want] = true; want == dedup.Ran {
				wantKey, wantKey.Reply = key, reply
			}
			if verdict != want || ran != (want == dedup.Ran) || !reflect.DeepEqual(got, wantKey) {
				t.Fatalf("seed %d, step %d: got %v and %+v, and it ran: %t; want %v and %+v", seed, step, verdict, got, ran, want, wantKey)
			}
			if ran && keep {
				model = append(model, wantKey)
			}
			if random.IntN(16) == 0 {
				keys, _ = dedup.NewKeys(keys.All())
			}
			same := slices.EqualFunc(slices.Collect(keys.All()), model, func(a, b dedup.Key) bool { return reflect.DeepEqual(a, b) })
			if !same || keys.Len() != len(model) || keys.Bytes() != model.bytes() || keys.Has(name) != (ran && keep || want == dedup.Duplicate || want == dedup.Reused) {
				t.Fatalf("seed %d, step %d: %d keys of %d bytes; want %d of %d", seed, step, keys.Len(), keys.Bytes(), len(model), model.bytes())
			}
		}
	}
	if len(seen) != 4 {
		t.Fatalf("only these verdicts came up: %v", seen)
	}
}

func TestRowsAreUntouchedByLaterExpiry(t *testing.T) {
	var keys dedup.Keys
	keys.Do(dedup.Key{Name: "k"}, dedup.Bound{Replies: 1, Bytes: 1}, func() ([]byte, bool) { return nil, true })
	rows := keys.All()
	keys.Expire(1)
	if all := slices.Collect(rows); keys.Len() != 0 || len(all) != 1 || all[0].Name != "k" {
		t.Fatalf("%d keys are left, and the rows are %v", keys.Len(), all)
	}
}

func TestRowsThatRepeatAKeyAreRefused(t *testing.T) {
	if _, err := dedup.NewKeys(slices.Values([]dedup.Key{{Name: "a"}, {Name: "b"}, {Name: "a"}})); err == nil || !strings.Contains(err.Error(), `"a"`) {
		t.Errorf("got %v", err)
	}
}
