package main

import (
	"database/sql"
	"errors"
)

// books is what the client knows to have happened.
type books struct {
	opened []account
	paid   []paid
}

type paid struct {
	payment
	receipt int64
}

// The books go into temporary tables, which leave the audited file as it is.
const booksSchema = `
CREATE TEMP TABLE opened (name TEXT PRIMARY KEY, balance);
CREATE TEMP TABLE acked (receipt, ref, payer, payee, amount);`

// Each of these queries describes what is wrong, and so finds no row in a sound ledger.
var violations = []string{
	`SELECT format('%s applied %d times', ref, count(*)) FROM payments GROUP BY ref HAVING count(*) > 1 ORDER BY ref`,

	`SELECT format('%s was acked, but is missing or differs', ref)
	 FROM (SELECT * FROM acked EXCEPT SELECT receipt, ref, payer, payee, amount FROM payments) ORDER BY ref`,

	`SELECT format('%s was never sent', ref) FROM payments WHERE ref NOT IN (SELECT ref FROM acked) ORDER BY ref`,

	`SELECT format('the accounts hold %d, and were opened with %d', held, given)
	 FROM (SELECT sum(balance) AS held FROM accounts), (SELECT sum(balance) AS given FROM opened) WHERE held IS NOT given`,

	// A payment that ran twice conserves money too, so each balance is checked as well.
	`SELECT format('%s has %d, and should have %d', name, balance, due)
	 FROM (SELECT name, balance + (SELECT coalesce(sum(amount), 0) FROM acked WHERE payee = name)
	                            - (SELECT coalesce(sum(amount), 0) FROM acked WHERE payer = name) AS due FROM opened)
	 LEFT JOIN accounts USING (name) WHERE balance IS NOT due ORDER BY name`,
}

// audit compares the database at path with the books, by plain SQL and with no help
// from raftonce. The error has the first violation of each kind.
func (b books) audit(path string) (summary string, err error) {
	db, err := sql.Open("sqlite", fileURI(path, "mode=ro"))
	if err != nil {
		return "", err
	}
	defer func() { _ = db.Close() }()
	tx, err := db.Begin() // temporary tables belong to one connection
	if err != nil {
		return "", err
	}
	defer func() { _ = tx.Rollback() }()
	if err := b.load(tx); err != nil {
		return "", err
	}
	var found []error
	for _, query := range violations {
		var violation string
		if err := tx.QueryRow(query).Scan(&violation); err == nil {
			found = append(found, errors.New(violation))
		} else if !errors.Is(err, sql.ErrNoRows) {
			return "", err
		}
	}
	err = tx.QueryRow(`SELECT format('%d payments, %d distinct refs, %d in the accounts',
		count(*), count(DISTINCT ref), (SELECT sum(balance) FROM accounts)) FROM payments`).Scan(&summary)
	return summary, errors.Join(append(found, err)...)
}

func (b books) load(tx *sql.Tx) error {
	if _, err := tx.Exec(booksSchema); err != nil {
		return err
	}
	for _, a := range b.opened {
		if _, err := tx.Exec(`INSERT INTO opened VALUES (?, ?)`, a.Name, a.Balance); err != nil {
			return err
		}
	}
	for _, p := range b.paid {
		if _, err := tx.Exec(`INSERT INTO acked VALUES (?, ?, ?, ?, ?)`, p.receipt, p.Ref, p.Payer, p.Payee, p.Amount); err != nil {
			return err
		}
	}
	return nil
}
