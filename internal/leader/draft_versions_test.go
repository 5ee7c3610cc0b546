package leader

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// upgrading hears of its last member's new release between two looks.
type upgrading struct {
	fakeRaft
	looks int
}

func (u *upgrading) Versions() wire.Versions {
	if u.looks++; u.looks == 1 {
		return wire.Versions{Format: 1, Service: 1}
	}
	return wire.Versions{Format: 2, Service: 2}
}

func TestSwitchNeverGoesWithoutTheLimitsOfLanes(t *testing.T) {
	cfg := &Config{Cluster: new(upgrading), Machine: replica.New(nil, nil, slog.New(slog.DiscardHandler))}
	cfg.Lanes.MaxBytes = 64 << 20
	var progress replica.Progress
	progress.Versions = wire.Versions{Format: 1, Service: 1}
	d := (&drafts{cfg: cfg, term: new(ledTerm)}).start(progress)
	switches := slices.ContainsFunc(d.requests, func(r *request) bool { _, is := r.record.(*wire.Versions); return is })
	limits := slices.ContainsFunc(d.requests, func(r *request) bool { _, is := r.record.(*wire.Lanes); return is })
	if switches && !limits {
		t.Error("the entry has the switch, and not the limits")
	}
}
