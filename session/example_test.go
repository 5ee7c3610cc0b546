package session_test

import (
	"fmt"
	"log"
	"time"

	"github.com/raftonce/raftonce/dedup"
	"github.com/raftonce/raftonce/session"
)

func Example() {
	var (
		table session.Table // part of the replicated state
		list  []string      // and so is this
	)
	grant, err := table.Open(session.Request{ID: [16]byte{42}, TTL: time.Minute}, 0, 1000)
	if err != nil {
		log.Fatal(err)
	}
	apply := func(now time.Duration, floor, first uint64, commands ...[]byte) {
		for _, s := range table.Overdue(now) {
			table.End(s.Epoch)
		}
		batch := session.Batch{ID: grant.ID, Epoch: grant.Epoch, Floor: floor, First: first, Commands: commands}
		result, err := table.Submit(batch, now, dedup.Bound{Replies: 64, Bytes: 1 << 20}, func(_ uint64, cmd []byte) []byte {
			list = append(list, string(cmd))
			return fmt.Append(nil, len(list))
		})
		fmt.Printf("%q %v\n", result.Replies, err)
	}
	apply(1*time.Second, 0, 1, []byte("tea"))
	apply(2*time.Second, 0, 1, []byte("tea"), []byte("milk")) // the first reply was lost
	apply(3*time.Second, 2, 3, []byte("jam"))                 // both replies have arrived, and are freed
	apply(time.Hour, 0, 2, []byte("milk"))                    // a copy that comes very late
	fmt.Println(list)
	// Output:
	// ["1"] <nil>
	// ["1" "2"] <nil>
	// ["3"] <nil>
	// [] session: it has ended
	// [tea milk jam]
}
