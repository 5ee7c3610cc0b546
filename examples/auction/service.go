package main

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/typed"
)

// What the service and its clients share.
var (
	placeBid   = typed.NewCommand[bid, standing]("bid")
	lastCall   = typed.NewCommand[time.Duration, time.Time]("last call")
	hammer     = typed.NewCommand[struct{}, struct{}]("hammer")
	readResult = typed.NewQuery[struct{}, auction]("result")

	outbidEvent  = typed.NewMessage[outbid]("outbid")
	soldEvent    = typed.NewMessage[sale]("sold")
	chargeEffect = typed.NewMessage[sale]("charge")
)

type (
	bid      struct{ Bidder, Number, Amount int }
	sale     struct{ Bidder, Amount int }
	outbid   struct{ Number, Price int }
	standing struct {
		Price         int
		Leads, Closed bool
	}
)

// auction is the replicated state.
type auction struct {
	Best     sale // the zero sale until there is a bid
	Closed   bool
	Accounts map[int]account // by bidder, from 1
}

// An account's counts are there for the final check. The service drops no repeats.
type account struct {
	Session     raftonce.SessionID
	Bids        int
	Misnumbered int // bids that did not carry the next number
	Outbid      int
}

func newService() raftonce.Service {
	return typed.NewService(&auction{Accounts: map[int]account{}},
		typed.On(placeBid, (*auction).bid),
		typed.On(lastCall, (*auction).lastCall),
		typed.OnOwn(hammer, (*auction).close),
		typed.OnQuery(readResult, (*auction).result),
	)
}

func (a *auction) bid(c *raftonce.Context, b bid) (standing, error) {
	own := a.Accounts[b.Bidder]
	own.Session = c.Origin().Session
	if own.Bids++; b.Number != own.Bids {
		own.Misnumbered++
	}
	a.Accounts[b.Bidder] = own
	if a.Closed || b.Amount <= a.Best.Amount {
		return standing{Price: a.Best.Amount, Closed: a.Closed}, nil
	}

	before := a.Best
	a.Best = sale{b.Bidder, b.Amount}
	var err error
	if before.Amount > 0 && before.Bidder != b.Bidder {
		loser := a.Accounts[before.Bidder]
		loser.Outbid++
		a.Accounts[before.Bidder] = loser
		_, err = outbidEvent.Send(c, loser.Session, outbid{loser.Outbid, b.Amount})
	}
	return standing{Price: b.Amount, Leads: true}, err
}

// lastCall sets the timer that closes the auction, or moves it.
func (a *auction) lastCall(c *raftonce.Context, left time.Duration) (time.Time, error) {
	if a.Closed {
		return time.Time{}, errors.New("the auction has closed")
	}
	at := c.Now().Add(left)
	return at, hammer.Schedule(c, "close", at, struct{}{})
}

func (a *auction) close(c *raftonce.Context, _ struct{}) (_ struct{}, err error) {
	a.Closed = true
	// Sorted, because every replica must emit in the same order.
	for _, bidder := range slices.Sorted(maps.Keys(a.Accounts)) {
		_, failure := soldEvent.Send(c, a.Accounts[bidder].Session, a.Best)
		err = errors.Join(err, failure)
	}
	if a.Best.Amount > 0 {
		err = errors.Join(err, chargeEffect.Effect(c, a.Best))
	}
	return struct{}{}, err
}

func (a *auction) result(*raftonce.QueryContext, struct{}) (auction, error) { return *a, nil }
