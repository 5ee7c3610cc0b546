package main

import (
	"fmt"
	"math"
	"net/http"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/typed"
)

type ledger struct{ Balances map[string]int64 }

type deposit struct {
	Account string `json:"-"` // from the path
	Amount  int64  `json:"amount"`
}

type transfer struct {
	From   string `json:"from"`
	To     string `json:"to"`
	Amount int64  `json:"amount"`
}

type account struct {
	Name    string `json:"account"`
	Balance int64  `json:"balance"`
}

var (
	depositCommand  = typed.NewCommand[deposit, account]("deposit")
	transferCommand = typed.NewCommand[transfer, account]("transfer")
	accountQuery    = typed.NewQuery[string, account]("account")
)

func newService() raftonce.Service {
	return typed.NewService(&ledger{Balances: map[string]int64{}},
		typed.On(depositCommand, (*ledger).deposit),
		typed.On(transferCommand, (*ledger).transfer),
		typed.OnQuery(accountQuery, (*ledger).account))
}

func (l *ledger) deposit(_ *raftonce.Context, d deposit) (account, error) {
	if d.Account == "" {
		return account{}, refuse(http.StatusUnprocessableEntity, "the account to pay has no name")
	}
	if room := math.MaxInt64 - l.Balances[d.Account]; d.Amount < 1 || d.Amount > room {
		return account{}, refuse(http.StatusUnprocessableEntity, "the amount must be from 1 to %d", room)
	}
	l.Balances[d.Account] += d.Amount
	return account{d.Account, l.Balances[d.Account]}, nil
}

// transfer replies with the payer's account. An error undoes nothing, so each check comes before any change.
func (l *ledger) transfer(c *raftonce.Context, t transfer) (account, error) {
	if has := l.Balances[t.From]; has < t.Amount {
		return account{}, refuse(http.StatusConflict, "%q has only %d", t.From, has)
	}
	if _, err := l.deposit(c, deposit{t.To, t.Amount}); err != nil {
		return account{}, err
	}
	l.Balances[t.From] -= t.Amount
	return account{t.From, l.Balances[t.From]}, nil
}

func (l *ledger) account(_ *raftonce.QueryContext, name string) (account, error) {
	balance, ok := l.Balances[name]
	if !ok {
		return account{}, refuse(http.StatusNotFound, "there is no account %q", name)
	}
	return account{name, balance}, nil
}

// refuse returns an error that package web answers with that status.
func refuse(status int, format string, args ...any) error {
	return &raftonce.ServiceError{Code: status, Message: fmt.Sprintf(format, args...)}
}
