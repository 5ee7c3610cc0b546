package upgrade_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/examples/upgrade/release1"
	"github.com/raftonce/raftonce/examples/upgrade/release2"
)

var (
	old  = clustertest.Config{Version: release1.Version, Service: func(string) raftonce.Service { return release1.New() }}
	next = clustertest.Config{Version: release2.Version, Service: func(string) raftonce.Service { return release2.New() }}
)

// command returns one from a client of either release.
func command(r *rand.Rand) (cmd []byte) {
	accounts := []string{"ann", "bob", "cy"}
	from, to, amount := accounts[r.IntN(3)], accounts[r.IntN(3)], r.IntN(600)
	switch r.IntN(4) {
	case 0:
		cmd, _ = release2.Refund.Encode(from)
	case 1:
		cmd, _ = release1.Pay.Encode(release1.Payment{From: from, To: to, Amount: amount})
	default:
		cmd, _ = release2.Pay.Encode(release2.Payment{From: from, To: to, Amount: amount, Express: r.IntN(2) == 0})
	}
	return cmd
}

func TestRelease2CanFollowRelease1(t *testing.T) {
	var commands [][]byte
	for r := rand.New(rand.NewPCG(1, 1)); len(commands) < 50; {
		commands = append(commands, command(r))
	}
	if err := clustertest.CheckUpgrade(old, next, commands...); err != nil {
		t.Fatal(err)
	}
}

func TestRollingUpgradeUnderFaults(t *testing.T) {
	cfg := next
	cfg.Previous = &old
	report := clustertest.Simulate(t, cfg, clustertest.Schedule{Command: command, Duration: 2 * time.Second})
	if report.Faults["upgrade"] == 0 {
		t.Errorf("no node was upgraded: %v", report)
	}
}
