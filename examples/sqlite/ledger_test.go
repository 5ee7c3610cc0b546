package main

import (
	"errors"
	"math"
	"path/filepath"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/typed"
)

var (
	accounts = []account{{"ann", 100}, {"bo", 100}}
	rent     = payment{"rent", "ann", "bo", 30}

	kit = clustertest.Config{
		Durable: func(dir string) (raftonce.Service, error) { return openLedger(filepath.Join(dir, "ledger.db")) },
		State:   func(s raftonce.Service) string { return dump(s.(*Store)) },
	}
)

// dump panics at an error, since the same error on every replica would pass for the same state.
func dump(s *Store) (state string) {
	tx, err := s.Tx()
	if err == nil {
		err = tx.QueryRow(`SELECT
			(SELECT json_group_array(json_array(name, balance) ORDER BY name) FROM accounts) ||
			(SELECT json_group_array(json_array(receipt, ref, payer, payee, amount, paid_at) ORDER BY receipt) FROM payments)`).Scan(&state)
	}
	if err != nil {
		panic(err)
	}
	return state
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func encode[C, R any](command typed.Command[C, R], value C) []byte {
	encoded, err := command.Encode(value)
	if err != nil {
		panic(err)
	}
	return encoded
}

func openAt(t *testing.T, path string) *Store {
	t.Helper()
	s, err := openLedger(path)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

// newLedger uses a name with characters that mean something in a URI.
func newLedger(t *testing.T) *Store { return openAt(t, filepath.Join(t.TempDir(), "a #1 %41.db")) }

// drive opens the accounts.
func drive(t *testing.T, s *Store) *clustertest.Driver {
	d := clustertest.NewDriver(s, time.Time{})
	for _, a := range accounts {
		_, err := d.Submit(encode(openAccount, a))
		check(t, err)
	}
	return d
}

func TestRefusedCommandChangesNothing(t *testing.T) {
	s := newLedger(t)
	d := drive(t, s)
	_, err := d.Submit(encode(openAccount, account{"rich", math.MaxInt64}))
	check(t, err)
	before := dump(s)
	for name, cmd := range map[string][]byte{
		"overdraft":        encode(pay, payment{"", "ann", "bo", 101}),
		"negative amount":  encode(pay, payment{"", "ann", "bo", -1}),
		"unknown payee":    encode(pay, payment{"", "ann", "cy", 1}),
		"overflow":         encode(pay, payment{"", "ann", "rich", 1}),
		"account twice":    encode(openAccount, accounts[0]),
		"negative balance": encode(openAccount, account{"cy", -1}),
	} {
		if _, err := d.Submit(cmd); !errors.As(err, new(*raftonce.ServiceError)) {
			t.Errorf("%s: got %v, want a ServiceError", name, err)
		}
		if after := dump(s); after != before {
			t.Fatalf("%s: the state is %s, and was %s", name, after, before)
		}
	}
}

func TestLedgerIsDeterministicAndSnapshotsHoldAllOfIt(t *testing.T) {
	query, err := balanceOf.Encode("ann")
	check(t, err)
	cfg := kit
	cfg.Queries = [][]byte{query}
	check(t, clustertest.CheckService(cfg,
		encode(openAccount, accounts[0]),
		encode(pay, rent), // to an account that is not yet open
		encode(openAccount, accounts[1]),
		encode(openAccount, accounts[1]),
		encode(pay, rent),
	))
}

func TestWipedNodeRejoinsBySnapshotAndKnowsTheKeys(t *testing.T) {
	c := clustertest.Start(t, kit)
	client := c.Dial("client")
	for _, a := range accounts {
		_, err := openAccount.Submit(t.Context(), client, a)
		check(t, err)
	}
	first, err := pay.Submit(t.Context(), client, rent, raftonce.WithKey(rent.Ref))
	check(t, err)
	check(t, c.CheckReplicas())

	wiped := c.IDs(c.Leader())[0]
	c.Wipe(wiped)
	for _, id := range c.IDs(wiped) {
		c.Snapshot(id) // so that no log has the payment any more
	}
	c.Restart(wiped)
	c.AwaitReady(wiped)
	c.Restart(wiped) // on the file that Restore has written
	c.AwaitReady(wiped)
	c.MakeLeader(wiped)

	client = c.Dial("another")
	again, err := pay.Submit(t.Context(), client, rent, raftonce.WithKey(rent.Ref))
	check(t, err)
	balance, err := balanceOf.Ask(t.Context(), client, "ann")
	check(t, err)
	if again != first || balance != 70 {
		t.Errorf("the receipts are %d and %d, and ann has %d; want one receipt, and 70", first, again, balance)
	}
	check(t, c.CheckReplicas())
}
