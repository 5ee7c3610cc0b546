package raftonce

import (
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/health"
)

// raftConfig returns our defaults, as changed by TuneRaft.
func (cfg *Config) raftConfig(log hclog.Logger) (*raft.Config, error) {
	c := raft.DefaultConfig()
	c.LocalID = raft.ServerID(cfg.ID)
	c.Logger = log
	c.ShutdownOnRemove = false
	// Heartbeats wait behind a follower's disk, so the lease is as long as raft allows.
	c.LeaderLeaseTimeout = c.HeartbeatTimeout
	// An entry holds many commands; this keeps a request to a lagging follower small.
	c.MaxAppendEntries = 32
	c.SnapshotThreshold = 1 << 40 // never, since snapshots go by bytes
	c.SnapshotInterval = 10 * time.Second
	c.NoLegacyTelemetry = true
	// An idle leader repeats its commit index this often. At raft's 50 ms, that is a third of what an idle cluster costs.
	c.CommitTimeout = 100 * time.Millisecond
	if cfg.TuneRaft == nil {
		return c, cfg.checkStallTimeout(c)
	}

	lease := c.LeaderLeaseTimeout
	cfg.TuneRaft(c)
	if c.LeaderLeaseTimeout == lease {
		c.LeaderLeaseTimeout = min(lease, c.HeartbeatTimeout)
	}
	for _, setting := range []struct {
		unsafe       bool
		name, reason string
	}{
		{c.LocalID != raft.ServerID(cfg.ID), "LocalID", "it comes from Config.ID"},
		{c.ProtocolVersion != raft.ProtocolVersionMax, "ProtocolVersion", "older versions have no node IDs"},
		{c.NoSnapshotRestoreOnStart, "NoSnapshotRestoreOnStart", "a node would forget its sessions, and run retries again"},
		{c.BatchApplyCh, "BatchApplyCh", "entries would hang in its queue at shutdown, and commands are batched already"},
		{c.ShutdownOnRemove, "ShutdownOnRemove", "entries in flight would hang when raft shut itself down"},
	} {
		if setting.unsafe {
			return nil, fieldError("TuneRaft", fmt.Errorf("leave %s as it is: %s", setting.name, setting.reason))
		}
	}
	if err := raft.ValidateConfig(c); err != nil {
		return nil, fieldError("TuneRaft", err)
	}
	return c, cfg.checkStallTimeout(c)
}

func (cfg *Config) checkStallTimeout(c *raft.Config) error {
	if least := health.MinStallHeartbeats * c.HeartbeatTimeout; cfg.StallTimeout != 0 && cfg.StallTimeout < least {
		return fieldError("StallTimeout", fmt.Errorf("it is %v; it must be at least %v, which is %d heartbeat timeouts, or 0 for that",
			cfg.StallTimeout, least, health.MinStallHeartbeats))
	}
	return nil
}
