package dedup_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/raftonce/raftonce/dedup"
)

func ExampleWindow() {
	var (
		window  dedup.Window
		balance int
	)
	deposit := func() []byte {
		balance += 10
		return fmt.Append(nil, balance)
	}
	// The log has command 1 twice, and command 3 before command 2.
	for _, seq := range []uint64{1, 1, 3, 2, 3} {
		reply, verdict := window.Do(seq, dedup.Bound{Replies: 64, Bytes: 1 << 20}, deposit)
		fmt.Printf("%d: %v %q\n", seq, verdict, reply)
	}
	// Output:
	// 1: ran "10"
	// 1: duplicate "10"
	// 3: gap ""
	// 2: ran "20"
	// 3: ran "30"
}

func ExampleKeys() {
	var keys dedup.Keys
	charge := func(order, cmd string, now time.Duration) {
		keys.Expire(now)
		sum := sha256.Sum256([]byte(cmd))
		key := dedup.Key{Name: order, Fingerprint: [16]byte(sum[:]), Expires: now + 24*time.Hour}
		stored, verdict := keys.Do(key, dedup.Bound{Replies: 1 << 20, Bytes: 256 << 20}, func() ([]byte, bool) {
			return fmt.Appendf(nil, "%s at %v", cmd, now), true
		})
		fmt.Printf("%v %q\n", verdict, stored.Reply)
	}
	charge("order 17", "pay 5", 0)
	charge("order 17", "pay 5", time.Hour)
	charge("order 17", "pay 9", 2*time.Hour)
	charge("order 17", "pay 9", 48*time.Hour)
	// Output:
	// ran "pay 5 at 0s"
	// duplicate "pay 5 at 0s"
	// reused ""
	// ran "pay 9 at 48h0m0s"
}

func ExampleKeys_All() {
	var keys dedup.Keys
	keys.Do(dedup.Key{Name: "order 17"}, dedup.Bound{Replies: 1, Bytes: 1}, func() ([]byte, bool) { return nil, true })

	all := keys.All() // in Snapshot
	var snapshot bytes.Buffer
	if err := gob.NewEncoder(&snapshot).Encode(slices.Collect(all)); err != nil { // in Persist
		log.Fatal(err)
	}

	var rows []dedup.Key // in Restore
	if err := gob.NewDecoder(&snapshot).Decode(&rows); err != nil {
		log.Fatal(err)
	}
	restored, err := dedup.NewKeys(slices.Values(rows))
	fmt.Println(restored.Has("order 17"), err)
	// Output: true <nil>
}
