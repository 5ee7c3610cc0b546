package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/examples/internal/child"
)

func TestMain(m *testing.M) {
	if child.Is() {
		main()
	}
	os.Exit(m.Run())
}

func TestMoneyIsConservedAndOnlyTheDeadShopWaits(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	t.Setenv("TMP", tmp)
	t.Setenv("GORACE", "halt_on_error=1") // for the hosts

	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, want := range []string{
		`kill -9 of host \d, which leads shard-2`,
		`moved [1-9]\d* between shards`,
		`shop-a was paid [1-9]\d* times, and got 0 webhooks in [1-9]`,
		`shop-d was paid [1-9]\d* times, and got [1-9]`,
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

func TestOnlyThePayersShardCanCredit(t *testing.T) {
	p := payment{From: "ann", To: "shop-b", Amount: 5}
	d := clustertest.NewDriver(newService(shardOf(p.To)), time.Now())
	cmd, _ := credit.Encode(p)
	_, byClient := d.Submit(cmd)
	_, byOther := d.Receive("shard-9", cmd)
	_, byPayers := d.Receive(shardName(shardOf(p.From)), cmd)
	if effects := d.Effects(); byClient == nil || byOther == nil || byPayers != nil || len(effects) != 1 || effects[0].Lane != p.To {
		t.Fatalf("a client got %v, another link %v, and the payer's %v; the effects are %+v", byClient, byOther, byPayers, effects)
	}
}

func TestCheckNamesEachFault(t *testing.T) {
	const all = customerCount * startingMoney
	for want, spoil := range map[string]func(*bank, *merchant){
		"the shards hold":   func(b *bank, _ *merchant) { b.Balances["stray"] = 1 },
		"it should have 1":  func(b *bank, _ *merchant) { b.Balances["shop"], b.Balances["ann"] = 2, all-2 },
		"got 0 webhooks":    func(_ *bank, m *merchant) { clear(m.seen) },
		"2 were reported":   func(b *bank, _ *merchant) { b.Notified["shop"]++ },
		"paid 2 times, got": func(b *bank, _ *merchant) { b.Paid["shop"]++ },
	} {
		b := bank{Balances: map[string]int64{"ann": all - 1, "shop": 1}, Paid: map[string]int{"shop": 1}, Notified: map[string]int{"shop": 1}}
		m := &merchant{seen: map[string]bool{"id": true}}
		spoil(&b, m)
		if err := gather(b).check(map[string]int64{"shop": 1}, map[string]*merchant{"shop": m}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
