package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"

	"github.com/raftonce/raftonce"
)

const bidsInFlight = 32

// A bidder raises its bid until the auction closes. Only sent and acked may be
// read before run has returned.
type bidder struct {
	id          int
	sent, acked atomic.Int64

	best        int // its highest bid that took the lead
	outbid      int // events received
	misnumbered int // of those, the ones that did not carry the next number
	sold        sale
}

func (b *bidder) run(ctx context.Context, addrs []string) (err error) {
	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: addrs})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()
	events, err := client.Subscribe(ctx)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, events.Close)()

	heard := make(chan error, 1)
	go func() { heard <- b.listen(events) }()
	if err = b.bid(ctx, client); err != nil {
		events.Close()
	}
	return errors.Join(err, <-heard)
}

// bid has no retry: the Client finds each new leader and resends.
func (b *bidder) bid(ctx context.Context, client *raftonce.Client) error {
	var unacked []*raftonce.Pending
	for amount, closed := 0, false; !closed || len(unacked) > 0; unacked = unacked[1:] {
		for !closed && len(unacked) < bidsInFlight {
			amount += 1 + rand.IntN(10)
			p, err := placeBid.SubmitAsync(ctx, client, bid{b.id, int(b.sent.Add(1)), amount})
			if err != nil {
				return err
			}
			unacked = append(unacked, p)
		}
		now, err := placeBid.Reply(unacked[0].Wait(ctx))
		if err != nil {
			return err
		}
		b.acked.Add(1)
		if now.Leads {
			b.best = now.Price
		}
		amount, closed = max(amount, now.Price), now.Closed
	}
	return nil
}

// listen returns at the sale. Events come in order, so none can be left behind it.
func (b *bidder) listen(events *raftonce.Subscription) (err error) {
	for event := range events.Events() {
		if soldEvent.Is(event) {
			b.sold, err = soldEvent.Decode(event)
			return err
		}
		notice, err := outbidEvent.Decode(event)
		if err != nil {
			return err
		}
		if b.outbid++; notice.Number != b.outbid {
			b.misnumbered++
		}
	}
	return events.Err()
}
