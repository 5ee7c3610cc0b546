package dedup_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/raftonce/raftonce/internal/dedup"
)

// keysModel is the plainest key table: every key that is kept, oldest first.
type keysModel []*dedup.Key

func (m keysModel) bytes() (sum int) {
	for _, key := range m {
		sum += dedup.KeyCost + len(key.Name) + len(key.Reply)
	}
	return sum
}

func (m keysModel) judge(name string, fingerprint [16]byte, bound dedup.Bound) (dedup.Verdict, *dedup.Key) {
	for _, key := range m {
		if key.Name == name && key.Fingerprint == fingerprint {
			return dedup.Duplicate, key
		} else if key.Name == name {
			return dedup.Reused, nil
		}
	}
	if len(m) < bound.Replies && m.bytes() < bound.Bytes {
		return dedup.Run, nil
	}
	return dedup.Full, nil
}

func TestKeysAgreeWithAModel(t *testing.T) {
	seen := map[dedup.Verdict]bool{}
	for seed := range uint64(100) {
		var (
			random = rand.New(rand.NewPCG(seed, 0))
			bound  = dedup.Bound{Replies: 1 + random.IntN(12), Bytes: 1 + random.IntN(2000)}
			keys   dedup.Keys
			model  keysModel
			now    time.Duration
		)
		for step := range 300 {
			if random.IntN(4) == 0 {
				now += time.Duration(random.IntN(8))
				keys.Expire(now)
				if oldest := slices.IndexFunc(model, func(k *dedup.Key) bool { return k.Expires >= now }); oldest >= 0 {
					model = model[oldest:]
				} else {
					model = nil
				}
			}
			name, fingerprint := strconv.Itoa(random.IntN(16)), [16]byte{15: byte(random.IntN(2))}
			want, wantKey := model.judge(name, fingerprint, bound)
			if got, key := keys.Judge(name, fingerprint, bound); got != want || key != wantKey {
				t.Fatalf("seed %d, step %d: got the verdict %d and %+v; want %d and %+v", seed, step, got, key, want, wantKey)
			}
			if seen[want] = true; want == dedup.Run {
				// The retention varies, as it does when settings change.
				key := &dedup.Key{Name: name, Fingerprint: fingerprint, Expires: now + time.Duration(random.IntN(30)), Reply: make([]byte, random.IntN(99))}
				keys.Record(key)
				model = append(model, key)
			}
			if !slices.Equal(keys.All(), model) || keys.Len() != len(model) || keys.Bytes() != model.bytes() {
				t.Fatalf("seed %d, step %d: %d keys of %d bytes; want %d of %d", seed, step, keys.Len(), keys.Bytes(), len(model), model.bytes())
			}
		}
	}
	if len(seen) != 4 {
		t.Fatalf("only these verdicts came up: %v", seen)
	}
}

func TestListOfKeysIsUntouchedByLaterExpiry(t *testing.T) {
	var keys dedup.Keys
	key := &dedup.Key{Name: "k"}
	keys.Record(key)
	all := keys.All()
	keys.Expire(1)
	if keys.Len() != 0 || all[0] != key {
		t.Fatalf("%d keys are left, and the list has %v", keys.Len(), all)
	}
}
