package main

import (
	"database/sql"
	"errors"
	"fmt"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/typed"
)

// A payment's ref is not UNIQUE, and no handler looks for a repeat. So a payment that
// ran twice would leave two rows, and move its money twice.
const schema = `
CREATE TABLE IF NOT EXISTS accounts (
	name    TEXT PRIMARY KEY,
	balance INTEGER NOT NULL CHECK (balance >= 0)
) STRICT;
CREATE TABLE IF NOT EXISTS payments (
	receipt INTEGER PRIMARY KEY,
	ref     TEXT NOT NULL,
	payer   TEXT NOT NULL,
	payee   TEXT NOT NULL,
	amount  INTEGER NOT NULL,
	paid_at INTEGER NOT NULL -- Unix milliseconds
) STRICT;`

type account struct {
	Name    string
	Balance int64
}

type payment struct {
	Ref          string
	Payer, Payee string
	Amount       int64
}

var (
	openAccount = typed.NewCommand[account, struct{}]("open")
	pay         = typed.NewCommand[payment, int64]("pay") // the reply is the number of its receipt
	balanceOf   = typed.NewQuery[string, int64]("balance")
)

func openLedger(path string) (*Store, error) {
	return OpenStore(path, schema, typed.NewHandlers(
		typed.On(openAccount, applyOpen),
		typed.On(pay, applyPay),
		typed.OnQuery(balanceOf, queryBalance),
	))
}

func applyOpen(tx *sql.Tx, _ *raftonce.Context, a account) (struct{}, error) {
	_, err := tx.Exec(`INSERT INTO accounts VALUES (?, ?)`, a.Name, a.Balance)
	return struct{}{}, err
}

// applyPay may fail halfway, because the Store undoes the SQL of a handler that returns an error.
func applyPay(tx *sql.Tx, c *raftonce.Context, p payment) (receipt int64, err error) {
	if p.Amount <= 0 {
		return 0, fmt.Errorf("the amount is %d, and must be positive", p.Amount)
	}
	if err := credit(tx, p.Payer, -p.Amount); err != nil {
		return 0, err
	}
	if err := credit(tx, p.Payee, p.Amount); err != nil {
		return 0, err
	}
	// The time is the log's. SQLite's own clock would differ among the replicas.
	err = tx.QueryRow(`INSERT INTO payments (ref, payer, payee, amount, paid_at) VALUES (?, ?, ?, ?, ?) RETURNING receipt`,
		p.Ref, p.Payer, p.Payee, p.Amount, c.Now().UnixMilli()).Scan(&receipt)
	return receipt, err
}

func credit(tx *sql.Tx, name string, amount int64) error {
	balance, err := queryBalance(tx, nil, name)
	if err != nil {
		return err
	}
	if balance+amount < 0 { // as it also is after an overflow
		return fmt.Errorf("account %q has %d, and cannot change by %d", name, balance, amount)
	}
	_, err = tx.Exec(`UPDATE accounts SET balance = ? WHERE name = ?`, balance+amount, name)
	return err
}

func queryBalance(tx *sql.Tx, _ *raftonce.QueryContext, name string) (balance int64, err error) {
	err = tx.QueryRow(`SELECT balance FROM accounts WHERE name = ?`, name).Scan(&balance)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, fmt.Errorf("there is no account %q", name)
	}
	return balance, err
}
