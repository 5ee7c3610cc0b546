package main

import (
	"errors"
	"fmt"
	"hash/fnv"
	"strings"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/typed"
)

// shardCount is fixed for good: it decides where each account lives.
const shardCount = 3

func shardOf(account string) int {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(account)) // which never fails
	return int(hash.Sum32() % shardCount)
}

// shardName names a shard's link at its receivers, and the lane that leads to it at its senders.
func shardName(shard int) string { return fmt.Sprint("shard-", shard) }

func isMerchant(account string) bool { return strings.HasPrefix(account, "shop-") }

type payment struct {
	From, To string
	Amount   int64
}

var (
	deposit  = typed.NewCommand[payment, struct{}]("deposit")
	transfer = typed.NewCommand[payment, struct{}]("transfer")
	credit   = typed.NewCommand[payment, struct{}]("credit") // from another shard
	webhook  = typed.NewMessage[payment]("webhook")
	notified = typed.NewCommand[string, struct{}]("notified") // the report of a webhook
	audit    = typed.NewQuery[struct{}, bank]("audit")

	errPoor = errors.New("not enough money")
)

// bank is the state of one shard.
type bank struct {
	Shard    int
	Balances map[string]int64
	// Over all shards, Sent less Received is the money in transit.
	Sent, Received int64
	// These count by merchant: payments, webhooks that found their lane full, and those that have arrived.
	Paid, Missed, Notified map[string]int
}

func newService(shard int) raftonce.Service {
	b := &bank{Shard: shard, Balances: map[string]int64{}, Paid: map[string]int{}, Missed: map[string]int{}, Notified: map[string]int{}}
	return typed.NewService(b,
		typed.On(deposit, (*bank).deposit), typed.On(transfer, (*bank).transfer), typed.On(credit, (*bank).credit),
		typed.OnOwn(notified, (*bank).notified), typed.OnQuery(audit, (*bank).audit))
}

func (b *bank) deposit(_ *raftonce.Context, p payment) (done struct{}, _ error) {
	if shardOf(p.To) != b.Shard {
		return done, fmt.Errorf("%q is on another shard", p.To)
	}
	b.Balances[p.To] += p.Amount
	return done, nil
}

func (b *bank) transfer(c *raftonce.Context, p payment) (done struct{}, _ error) {
	if p.Amount <= 0 || b.Balances[p.From] < p.Amount {
		return done, errPoor
	}
	if to := shardOf(p.To); to == b.Shard {
		b.receive(c, p)
	} else if err := credit.EffectOn(c, shardName(to), p); err != nil {
		return done, err // the lane is full, and nothing has changed
	} else {
		b.Sent += p.Amount
	}
	b.Balances[p.From] -= p.Amount
	return done, nil
}

// credit must not fail for a link: the money has left its sender, which hears no reply.
func (b *bank) credit(c *raftonce.Context, p payment) (done struct{}, _ error) {
	if c.Origin().Link != shardName(shardOf(p.From)) {
		return done, errors.New("only the payer's shard may send a credit")
	}
	b.Received += p.Amount
	b.receive(c, p)
	return done, nil
}

func (b *bank) receive(c *raftonce.Context, p payment) {
	if b.Balances[p.To] += p.Amount; !isMerchant(p.To) {
		return
	}
	b.Paid[p.To]++
	// Each merchant has a lane, so one that is down holds up no other.
	if err := webhook.EffectOn(c, p.To, p); err != nil {
		b.Missed[p.To]++
	}
}

func (b *bank) notified(_ *raftonce.Context, merchant string) (done struct{}, _ error) {
	b.Notified[merchant]++
	return done, nil
}

func (b *bank) audit(*raftonce.QueryContext, struct{}) (bank, error) { return *b, nil }
