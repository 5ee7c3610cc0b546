package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
)

var (
	errFaults      = errors.New("the replicas counted faults")
	errInterrupted = errors.New("interrupted")
)

const scenarioHelp = `Usage:
  heartbeat [flags]   run the whole scenario
  heartbeat node      run one node, to kill by hand (see heartbeat node -help)
  heartbeat client    send beats to such nodes (see heartbeat client -help)

Starts three node processes and a client that streams beats. On each node, three
services answer every beat by offering the cluster a numbered ack. Node 0 is made
leader, killed with SIGKILL and restarted, -kills times. The last line counts the
beats and acks that were applied twice, skipped or lost. The exit status is 0
only if there were none and the replicas are identical.
`

func runScenario(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("heartbeat", flag.ContinueOnError)
	kills := flags.Int("kills", 2, "`number` of times to kill the leader")
	naive := flags.Bool("naive", false, "use bare hashicorp/raft and a plain retry loop, not raftonce")
	if err := parseFlags(flags, scenarioHelp, args); err != nil {
		return err
	}
	if *kills < 0 {
		return usageError("-kills must be 0 or more")
	}

	c, err := startCluster(*naive)
	if err != nil {
		return err
	}
	sum, err := play(ctx, c, *kills)
	if ctx.Err() != nil {
		return errors.Join(errInterrupted, c.close(false))
	}
	if err = errors.Join(err, c.close(err != nil)); err != nil {
		return err
	}
	fmt.Println(sum)
	if sum.faulty() {
		return errFaults
	}
	return nil
}
