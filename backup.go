package raftonce

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/raftonce/raftonce/internal/backup"
)

// BackupSummary is what a backup holds.
type BackupSummary struct {
	Cluster string // as in [Status]
	Index   uint64 // of its last entry
	// Time is by the leader's clock. Every command acked before it is in the
	// backup, and a restore may lose any that came later.
	Time time.Time

	ServiceVersion uint64 // a node with a lower one cannot start from it
	ServiceBytes   int64  // the size of the service's snapshot
	Commands       uint64 // run since the cluster was founded
	Sessions       int    // a restore ends them all
	Names          int
	Keys           int
	Timers         int
	Effects        int // a restore hands them to the handler again, with the same IDs
}

// Backup writes the cluster's whole state to w, with every command that was acked
// before the call. Commands go on meanwhile. On a node that does not lead, it
// writes nothing and the error matches raft.ErrNotLeader. After any error, what
// was written is no backup, and [CheckBackup] says so.
func (n *Node) Backup(ctx context.Context, w io.Writer) error {
	return failedTo("backup", n.cluster.backup(ctx, n.server, w))
}

// CheckBackup reads all of a backup, and says what it holds. Of the service's
// part it can check only that the bytes are those that the service wrote.
func CheckBackup(r io.Reader) (BackupSummary, error) {
	summary, err := backup.Check(r)
	return BackupSummary(summary), failedTo("check", err)
}

func failedTo(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("raftonce: %s: %w", what, err)
}
