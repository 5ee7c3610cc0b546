package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftonce/raftonce"
)

const (
	customerCount = 30
	startingMoney = 1_000_000
)

func customer(i int) string { return fmt.Sprint("customer-", i) }

// customers pay each other and the shops, with no retry code.
type customers struct {
	clients [shardCount]*raftonce.Client
	shops   []string
	stop    atomic.Bool
	acked   atomic.Int64

	mu       sync.Mutex
	balances map[string]int64 // as the acks say that they must end up
}

// of returns the client of an account's shard.
func (c *customers) of(account string) *raftonce.Client { return c.clients[shardOf(account)] }

// pay opens a customer's account, and pays from it until stop is set.
func (c *customers) pay(ctx context.Context, from string) error {
	opening := payment{To: from, Amount: startingMoney}
	if _, err := deposit.Submit(ctx, c.of(from), opening); err != nil {
		return err
	}
	for c.note(opening); !c.stop.Load(); time.Sleep(5 * time.Millisecond) {
		p := payment{From: from, To: customer(rand.IntN(customerCount)), Amount: 1 + rand.Int64N(9)}
		if rand.IntN(3) == 0 {
			p.To = c.shops[rand.IntN(len(c.shops))]
		}
		_, err := transfer.Submit(ctx, c.of(p.From), p)
		if err == nil {
			c.note(p)
			c.acked.Add(1)
		} else if !errors.As(err, new(*raftonce.ServiceError)) { // which would be a refusal that changed nothing
			return err
		}
	}
	return nil
}

func (c *customers) note(p payment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.balances[p.To] += p.Amount; p.From != "" {
		c.balances[p.From] -= p.Amount
	}
}
