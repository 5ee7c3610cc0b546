package tcp_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/raftonce/raftonce/internal/harness"
)

const patience = harness.Patience

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
