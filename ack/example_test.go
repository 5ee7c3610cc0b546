package ack_test

import (
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/ack"
)

func ExampleClassify() {
	for _, err := range []error{raft.ErrNotLeader, raft.ErrLeadershipLost} {
		fmt.Println(ack.Classify(err))
	}
	// Output:
	// raftonce: not applied: node is not the leader
	// raftonce: outcome unknown: leadership lost while committing log
}

func ExampleQueue() {
	var queue ack.Queue[string]
	send := func() {
		for {
			seq, cmd, ok := queue.Next(2, 1<<20) // two at a time
			if !ok {
				return
			}
			fmt.Printf("send %d: %s, with floor %d\n", seq, cmd, queue.Floor())
		}
	}
	for _, guest := range []string{"Ada", "Bo", "Cy", "Di"} {
		queue.Push([]byte("admit "+guest), guest)
	}
	send()
	if guest, ok := queue.Ack(1); ok {
		fmt.Println(guest, "is in")
	}

	queue.Rewind() // the leader has died
	send()

	queue.Abandon(errors.New("the session has ended"), func(guest string, err error) { fmt.Printf("%s: %v\n", guest, err) })
	// Output:
	// send 1: admit Ada, with floor 0
	// send 2: admit Bo, with floor 0
	// Ada is in
	// send 2: admit Bo, with floor 1
	// send 3: admit Cy, with floor 1
	// Bo: raftonce: outcome unknown: the session has ended
	// Cy: raftonce: outcome unknown: the session has ended
	// Di: raftonce: not applied: the session has ended
}
