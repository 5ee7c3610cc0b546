// Package release2 is the bank of release1, with express payments for a fee, which can be refunded.
package release2

import (
	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/typed"
)

// Version is this release's raftonce.Config.ServiceVersion.
const Version = 2

type (
	// Bank is the state.
	Bank struct {
		Balances map[string]int
		Fees     map[string]int // paid so far
	}

	// Payment moves money.
	Payment struct {
		From, To string
		Amount   int
		Express  bool `codec:",omitzero"`
	}

	// Receipt answers a Payment.
	Receipt struct {
		Balance int
		Fee     int `codec:",omitzero"`
	}
)

// The commands. Refund gives an account its fees back, and replies with its balance.
var (
	Pay    = typed.NewCommand[Payment, Receipt]("pay")
	Refund = typed.NewCommand[string, int]("refund")
)

// ErrNoFunds refuses a payment.
var ErrNoFunds = &raftonce.ServiceError{Code: 402, Message: "the balance does not cover the amount and the fee"}

// New returns the service.
func New() raftonce.Service {
	return typed.NewService(&Bank{Balances: map[string]int{"ann": 1000, "bob": 1000}, Fees: map[string]int{}},
		typed.On(Pay, (*Bank).pay),
		typed.On(Refund, (*Bank).refund).Since(2),
		typed.OnUpgrade(2, (*Bank).grantBonus),
	)
}

func (b *Bank) pay(c *raftonce.Context, p Payment) (Receipt, error) {
	fee := 0
	if p.Express && c.Version() >= 2 {
		fee = 1
	}
	if p.Amount <= 0 || p.Amount > b.Balances[p.From]-fee {
		return Receipt{}, ErrNoFunds
	}
	b.Balances[p.From] -= p.Amount + fee
	b.Balances[p.To] += p.Amount
	if fee > 0 {
		b.Fees[p.From] += fee
	}
	return Receipt{Balance: b.Balances[p.From], Fee: fee}, nil
}

func (b *Bank) refund(_ *raftonce.Context, account string) (int, error) {
	b.Balances[account] += b.Fees[account]
	delete(b.Fees, account)
	return b.Balances[account], nil
}

// grantBonus pays for everyone's first express payments.
func (b *Bank) grantBonus(*raftonce.Context) {
	for account := range b.Balances {
		b.Balances[account] += 10
	}
}
