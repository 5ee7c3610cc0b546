// Package release1 is a bank, as it was first deployed.
package release1

import (
	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/typed"
)

// Version is this release's raftonce.Config.ServiceVersion.
const Version = 1

type (
	// Bank is the state.
	Bank struct{ Balances map[string]int }

	// Payment moves money.
	Payment struct {
		From, To string
		Amount   int
	}

	// Receipt answers a Payment.
	Receipt struct{ Balance int }
)

// Pay is the one command.
var Pay = typed.NewCommand[Payment, Receipt]("pay")

// ErrNoFunds refuses a payment.
var ErrNoFunds = &raftonce.ServiceError{Code: 402, Message: "no funds"}

// New returns the service.
func New() raftonce.Service {
	return typed.NewService(&Bank{Balances: map[string]int{"ann": 1000, "bob": 1000}}, typed.On(Pay, (*Bank).pay))
}

func (b *Bank) pay(_ *raftonce.Context, p Payment) (Receipt, error) {
	if p.Amount <= 0 || p.Amount > b.Balances[p.From] {
		return Receipt{}, ErrNoFunds
	}
	b.Balances[p.From] -= p.Amount
	b.Balances[p.To] += p.Amount
	return Receipt{Balance: b.Balances[p.From]}, nil
}
