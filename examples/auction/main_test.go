package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/raftonce/raftonce/examples/internal/child"
)

func TestMain(m *testing.M) {
	if child.Is() {
		main()
	}
	os.Exit(m.Run())
}

func TestNoBidIsLostBetweenTwoLeaders(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	t.Setenv("TMP", tmp)
	t.Setenv("GORACE", "halt_on_error=1") // for the nodes

	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, want := range []string{
		`kill -9, with [1-9]\d* bids in flight`,
		`heard [1-9]\d* times that it was outbid`,
		`sold to bidder [1-3] for [1-9]`,
		`got ([2-9]|\d\d+) requests`,
		`\nok: .*\n$`,
	} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("nothing matches %q in\n%s", want, &out)
		}
	}
	if files, err := os.ReadDir(tmp); err != nil || len(files) > 0 {
		t.Errorf("left behind: %v, %v", files, err)
	}
}

func TestCheckNamesEachFault(t *testing.T) {
	type charges = map[string]sale
	for want, spoil := range map[string]func(*account, *bidder, charges){
		"sent 5 bids; 4 applied":          func(a *account, _ *bidder, _ charges) { a.Bids-- },
		"5 applied, 1 of them out of":     func(a *account, _ *bidder, _ charges) { a.Misnumbered++ },
		"outbid 2 times; 3 events":        func(_ *account, b *bidder, _ charges) { b.outbid++ },
		"2 events came, 1 of them out of": func(_ *account, b *bidder, _ charges) { b.misnumbered++ },
		"heard of the sale":               func(_ *account, b *bidder, _ charges) { b.sold = sale{} },
		"the highest bid acked":           func(_ *account, b *bidder, _ charges) { b.best++ },
		"0 charges":                       func(_ *account, _ *bidder, c charges) { clear(c) },
		"2 charges":                       func(_ *account, _ *bidder, c charges) { c["b"] = c["a"] },
		"the charge is":                   func(_ *account, _ *bidder, c charges) { c["a"] = sale{1, 1} },
	} {
		sold := sale{1, 70}
		a, b, c := account{Bids: 5, Outbid: 2}, &bidder{id: 1, best: 70, outbid: 2, sold: sold}, charges{"a": sold}
		b.sent.Store(5)
		spoil(&a, b, c)
		err := check(auction{Best: sold, Accounts: map[int]account{1: a}}, []*bidder{b}, c)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
