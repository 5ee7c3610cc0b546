package main

import (
	"errors"
	"fmt"
	"maps"
)

// books is all shards' states together. They are read one after the other, so they add up
// only once nothing is in transit.
type books struct {
	balances               map[string]int64
	sent, received         int64
	paid, missed, notified map[string]int
}

func gather(shards ...bank) books {
	b := books{balances: map[string]int64{}, paid: map[string]int{}, missed: map[string]int{}, notified: map[string]int{}}
	for _, shard := range shards {
		b.sent, b.received = b.sent+shard.Sent, b.received+shard.Received
		maps.Copy(b.balances, shard.Balances)
		maps.Copy(b.paid, shard.Paid)
		maps.Copy(b.missed, shard.Missed)
		maps.Copy(b.notified, shard.Notified)
	}
	return b
}

func (b books) total() (total int64) {
	for _, balance := range b.balances {
		total += balance
	}
	return total
}

// settled reports whether nothing is on its way any more, but to a merchant that is dead.
func (b books) settled(merchants map[string]*merchant) bool {
	for account, m := range merchants {
		if !m.dead && b.notified[account]+b.missed[account] < b.paid[account] {
			return false
		}
	}
	return b.received >= b.sent
}

// check compares the shards with what the customers and the merchants have seen.
func (b books) check(acked map[string]int64, merchants map[string]*merchant) error {
	var faults []error
	fault := func(format string, args ...any) { faults = append(faults, fmt.Errorf(format, args...)) }
	if want := int64(customerCount * startingMoney); b.total() != want {
		fault("the shards hold %d, and %d were deposited", b.total(), want)
	}
	for account, want := range acked {
		if b.balances[account] != want {
			fault("%s has %d, and by the acks it should have %d", account, b.balances[account], want)
		}
	}
	for account, m := range merchants {
		if got, _ := m.counts(); got != b.notified[account] || (!m.dead && got != b.paid[account]) {
			fault("%s was paid %d times, got %d webhooks, and %d were reported", account, b.paid[account], got, b.notified[account])
		}
	}
	return errors.Join(faults...)
}
