package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/raftonce/raftonce/examples/internal/child"
)

// The ports of node 0 for a run by hand. Nodes 1 and 2 take the next two.
const (
	defaultPort     = 7400
	defaultRaftPort = 7410
)

const nodeHelp = `Usage: heartbeat node -id 0|1|2 [flags]

Runs one node until it is stopped, and prints its counts when they change.
Start all three, each in its own terminal, and "heartbeat client" in a fourth.
All three must be up the first time. After that, kill -9 any of them and start
it again with the same flags. Its files stay in -dir.
`

func runNode(ctx context.Context, args []string) error {
	cfg := replicaConfig{addrs: loopbackAddrs(defaultPort), raftAddrs: loopbackAddrs(defaultRaftPort)}
	flags := flag.NewFlagSet("node", flag.ContinueOnError)
	flags.IntVar(&cfg.id, "id", -1, "which node this is: 0, 1 or 2 (required)")
	flags.StringVar(&cfg.dir, "dir", "", "`directory` in which the node makes its own (default heartbeat-data, or heartbeat-naive-data)")
	flags.Var(&cfg.addrs, "addrs", "the `addresses` of nodes 0, 1 and 2")
	flags.Var(&cfg.raftAddrs, "raft-addrs", "with -naive, the `addresses` for raft's own traffic")
	naive := flags.Bool("naive", false, "run on bare hashicorp/raft; the other nodes and the client must too")
	verbose := flags.Bool("v", false, "write the node's log to standard error")
	if err := parseFlags(flags, nodeHelp, args); err != nil {
		return err
	}
	if cfg.id < 0 || cfg.id >= nodeCount {
		return usageError("-id must be 0, 1 or 2")
	}
	cfg.logger = slog.New(slog.DiscardHandler)
	if *verbose {
		cfg.logger = slog.New(slog.NewTextHandler(os.Stderr, nil))
	}
	start, dir := startNode, "heartbeat-data"
	if *naive {
		start, dir = startNaiveNode, "heartbeat-naive-data"
	}
	if cfg.dir == "" {
		cfg.dir = dir
	}

	if child.Is() {
		return serveParent(start, cfg)
	}
	n, err := start(cfg)
	if err != nil {
		return err
	}
	fmt.Printf("node %d is process %d, on %s, with files in %s\n", cfg.id, os.Getpid(), cfg.addrs[cfg.id], nodeDir(cfg.dir, cfg.id))
	return errors.Join(watchNode(ctx, n), n.Close())
}

func watchNode(ctx context.Context, n replica) error {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	var printed string
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-n.Done():
			return n.Err()
		case <-tick.C:
		}
		r, err := n.report()
		if err != nil {
			return err
		}
		if r.Leader == "" {
			r.Leader = "none"
		}
		s := r.Services[0]
		c := s.counts()
		line := fmt.Sprintf("leader=%s beats=%d acks=%d duplicates=%d gaps=%d retries-dropped=%d digest=%08x",
			r.Leader, c.beats, c.acks, c.duplicates, c.gaps, r.Dropped, s.Checker.Digest)
		if line != printed {
			fmt.Println(line)
			printed = line
		}
	}
}
