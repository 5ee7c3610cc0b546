package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/raftonce/raftonce"
)

const beatsInFlight = 1024

// sendBeats keeps beatsInFlight beats on their way until the stream ends.
// There is no retry here: the Client finds each new leader and resends.
func sendBeats(ctx context.Context, addrs []string, beats *stream) (err error) {
	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: addrs})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()

	var unacked []*raftonce.Pending
	for {
		for _, beat := range beats.take(beatsInFlight - len(unacked)) {
			p, err := client.SubmitAsync(ctx, beat)
			if err != nil {
				return fmt.Errorf("send a beat: %w", err)
			}
			unacked = append(unacked, p)
		}
		if len(unacked) == 0 {
			return nil
		}
		if _, err := unacked[0].Wait(ctx); err != nil {
			return fmt.Errorf("wait for a beat: %w", err)
		}
		unacked = unacked[1:]
		beats.ack(1)
	}
}
