package main

import (
	"os"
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

func TestEachPaymentAppliesOnceThroughTwoKills(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	t.Setenv("TMP", tmp)
	t.Setenv("GORACE", "halt_on_error=1") // for the nodes

	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for want, times := range map[string]int{
		"kill -9":     2,
		"restarts":    4,
		"repeats 320": 1,
		"3200 payments, 3200 distinct refs, 10000000 in the accounts": 3,
		"\nok: ": 1,
	} {
		if got := strings.Count(out.String(), want); got != times {
			t.Errorf("%q appears %d times, want %d, in\n%s", want, got, times, &out)
		}
	}
	if files, err := os.ReadDir(tmp); err != nil || len(files) > 0 {
		t.Errorf("left behind: %v, %v", files, err)
	}
}
