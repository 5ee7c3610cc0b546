package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/raftonce/raftonce"
)

const (
	bidderCount  = 3
	bidsPerStep  = 300
	lastCallTime = 500 * time.Millisecond
	pollInterval = 10 * time.Millisecond
)

// A scenario is one auction, with a leader kill in the middle.
type scenario struct {
	out      io.Writer
	began    time.Time
	cluster  *cluster
	payments *payments
	bidders  []*bidder
}

func (s *scenario) play(ctx context.Context) error {
	s.say("started %d nodes, %d bidders and a payment server", nodeCount, bidderCount)
	var bidding sync.WaitGroup
	defer bidding.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	for id := 1; id <= bidderCount; id++ {
		b := &bidder{id: id}
		s.bidders = append(s.bidders, b)
		bidding.Go(func() {
			if err := b.run(ctx, s.cluster.addrs); err != nil {
				fail(fmt.Errorf("bidder %d: %w", id, err))
			}
		})
	}
	if err := s.failOver(ctx); err != nil {
		return err
	}

	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: s.cluster.addrs})
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	if _, err := lastCall.Submit(ctx, client, lastCallTime); err != nil {
		return fmt.Errorf("last call: %w", err)
	}
	s.say("last call: a timer closes the auction in %v", lastCallTime)
	bidding.Wait()
	if _, err := s.await(ctx, "the charge", func(leader raftonce.Status) bool {
		_, requests := s.payments.ledger()
		return requests > 1 && leader.Effects == 0 // the first gets no answer
	}); err != nil {
		return err
	}

	result, err := readResult.Ask(ctx, client, struct{}{})
	if err != nil {
		return fmt.Errorf("read the result: %w", err)
	}
	return s.report(result)
}

// failOver kills the leader under the bidders, and waits until they go on.
func (s *scenario) failOver(ctx context.Context) error {
	leader, err := s.awaitBids(ctx)
	if err != nil {
		return err
	}
	if err := s.cluster.kill(leader.ID); err != nil {
		return err
	}
	var inFlight int64
	for _, b := range s.bidders {
		inFlight -= b.acked.Load()
		inFlight += b.sent.Load()
	}
	s.say("node %s leads: kill -9, with %d bids in flight", leader.ID, inFlight)
	if leader, err = s.awaitBids(ctx); err != nil {
		return err
	}
	s.say("node %s leads, and bidding goes on; %d retries dropped", leader.ID, leader.Duplicates)
	return nil
}

// awaitBids waits until every bidder has acks for bids that it has yet to send.
func (s *scenario) awaitBids(ctx context.Context) (leader raftonce.Status, _ error) {
	goals := make(map[*bidder]int64)
	for _, b := range s.bidders {
		goals[b] = b.sent.Load() + bidsPerStep
	}
	return s.await(ctx, "bids", func(raftonce.Status) bool {
		return !slices.ContainsFunc(s.bidders, func(b *bidder) bool { return b.acked.Load() < goals[b] })
	})
}

// await polls until there is a leader and done is satisfied. Polling also notices
// a node that has died.
func (s *scenario) await(ctx context.Context, what string, done func(leader raftonce.Status) bool) (raftonce.Status, error) {
	for tick := time.Tick(pollInterval); ; <-tick {
		leader, err := s.cluster.leader(ctx)
		if err == nil {
			err = context.Cause(ctx)
		}
		if err != nil {
			return leader, fmt.Errorf("waiting for %s: %w", what, err)
		}
		if leader.ID != "" && done(leader) {
			return leader, nil
		}
	}
}

func (s *scenario) report(result auction) error {
	for _, b := range s.bidders {
		s.say("bidder %d sent %d bids, and heard %d times that it was outbid", b.id, b.sent.Load(), b.outbid)
	}
	s.say("a query says: sold to bidder %d for %d", result.Best.Bidder, result.Best.Amount)
	charges, requests := s.payments.ledger()
	for id, charge := range charges {
		s.say("the payment server got %d requests, and charged %d to bidder %d under id %q", requests, charge.Amount, charge.Bidder, id)
	}
	if err := check(result, s.bidders, charges); err != nil {
		return err
	}
	fmt.Fprintln(s.out, "ok: every bid and every event arrived once and in order, and the winner paid once")
	return nil
}

func (s *scenario) say(format string, args ...any) {
	fmt.Fprintf(s.out, "%5.2fs  %s\n", time.Since(s.began).Seconds(), fmt.Sprintf(format, args...))
}
