package main

import (
	"strings"
	"testing"
)

// paidOnce returns a ledger in which rent has been paid, and books that say so.
func paidOnce(t *testing.T) (*Store, books, func(payment)) {
	s := newLedger(t)
	d := drive(t, s)
	submit := func(p payment) {
		_, err := d.Submit(encode(pay, p))
		check(t, err)
	}
	submit(rent)
	return s, books{accounts, []paid{{rent, 1}}}, submit
}

func wantViolations(t *testing.T, s *Store, b books, want ...string) {
	t.Helper()
	check(t, s.Commit())
	var got string
	if _, err := b.audit(s.path); err != nil {
		got = err.Error()
	}
	if got != strings.Join(want, "\n") {
		t.Errorf("the audit says %q, want %q", got, want)
	}
}

func TestAuditFailsWhenAPaymentRunsTwice(t *testing.T) {
	s, b, submit := paidOnce(t)
	wantViolations(t, s, b)
	submit(rent) // as a new command with no key
	wantViolations(t, s, b, "rent applied 2 times", "ann has 40, and should have 70")
}

func TestAuditNamesEachOtherViolation(t *testing.T) {
	for damage, want := range map[string][]string{
		`DELETE FROM payments`:                                      {"rent was acked, but is missing or differs"},
		`UPDATE payments SET receipt = 2`:                           {"rent was acked, but is missing or differs"},
		`INSERT INTO payments VALUES (2, 'tip', 'ann', 'bo', 0, 0)`: {"tip was never sent"},
		`INSERT INTO accounts VALUES ('cy', 5)`:                     {"the accounts hold 205, and were opened with 200"},
		`UPDATE accounts SET balance = 100`:                         {"ann has 100, and should have 70"},
	} {
		s, b, _ := paidOnce(t)
		check(t, s.exec(damage))
		wantViolations(t, s, b, want...)
	}
}
