package main

import (
	"context"
	"flag"
	"fmt"
	"time"
)

// drainTime is how long Ctrl-C waits for the beats in flight.
const drainTime = 2 * time.Second

const clientHelp = `Usage: heartbeat client [flags]

Sends beats to nodes started with "heartbeat node", until Ctrl-C, and prints
its progress every second. The nodes print the duplicates and gaps.
`

func runClient(ctx context.Context, args []string) error {
	addrs := loopbackAddrs(defaultPort)
	flags := flag.NewFlagSet("client", flag.ContinueOnError)
	flags.Var(&addrs, "addrs", "the `addresses` of nodes 0, 1 and 2")
	limit := flags.Uint64("beats", 0, "stop after this `number` of beats (default: no limit)")
	timeout := flags.Duration("timeout", time.Minute, "give up when no beat has been acked for this long")
	naive := flags.Bool("naive", false, "use a plain retry loop, for nodes started with -naive")
	if err := parseFlags(flags, clientHelp, args); err != nil {
		return err
	}
	if *timeout <= 0 {
		return usageError("-timeout must be above 0")
	}
	send := sendBeats
	if *naive {
		send = sendBeatsNaively
	}

	// Ctrl-C does not cancel the sender at once, so that the last count is exact.
	sendCtx, giveUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer giveUp(nil)
	beats := newStream(*limit)
	done := make(chan error, 1)
	go func() { done <- send(sendCtx, addrs, beats) }()

	tick := time.NewTicker(min(time.Second, *timeout))
	defer tick.Stop()
	interrupted := ctx.Done()
	var drained <-chan time.Time
	for {
		select {
		case <-interrupted:
			beats.end()
			interrupted, drained = nil, time.After(drainTime)
		case <-drained:
			giveUp(errInterrupted)
		case <-tick.C:
			printProgress(beats)
			if time.Since(beats.look().lastAck) >= *timeout {
				giveUp(fmt.Errorf("no beat was acked for %v; are the nodes running at %s, with -naive=%t?", *timeout, &addrs, *naive))
			}
		case err := <-done:
			printProgress(beats)
			if err != nil && sendCtx.Err() != nil {
				return context.Cause(sendCtx)
			}
			return err
		}
	}
}

func printProgress(beats *stream) {
	p := beats.look()
	beats.resetPause()
	pause := max(p.pause, time.Since(p.lastAck))
	fmt.Printf("acked=%d in-flight=%d longest-pause=%v\n", p.acked, p.sent-p.acked, pause.Round(time.Millisecond))
}
