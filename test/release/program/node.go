package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// runNode prints the address that it listens on, and then a report for each line of its input.
func runNode(id, dir, peers string) error {
	service := newLedger(id)
	config := raftonce.Config{
		ID: id, Dir: dir, Service: service, SessionTTL: 10 * time.Minute,
		Effects: func(context.Context, raftonce.Effect) error { return nil },
		TuneRaft: func(c *raft.Config) {
			c.HeartbeatTimeout, c.ElectionTimeout = 500*time.Millisecond, 500*time.Millisecond
			c.TrailingLogs = 8 // so that a node which was down for a moment needs a snapshot
		},
	}
	if err := json.Unmarshal([]byte(peers), &config.Peers); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	config.Listener = listener
	node, err := raftonce.Start(config)
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	go func() { // a read cannot be called off, so this may last as long as the process
		for input := bufio.NewScanner(os.Stdin); input.Scan(); {
			fmt.Printf("%s\n", service.report())
		}
		_ = node.Close() // Err has the cause
	}()
	<-node.Done()
	if err := node.Err(); !errors.Is(err, raftonce.ErrClosed) {
		return err
	}
	return nil
}
