package raftonce

import (
	"cmp"
	"errors"
	"io"
	"time"

	"github.com/raftonce/raftonce/internal/backup"
	"github.com/raftonce/raftonce/internal/tcp"
)

// Restore makes a new cluster from a backup, with the stopped node of cfg as its
// only member. Start that node, and then the others with empty directories.
//
// All that followed the backup is lost, acked or not, and every session ends with
// [ErrRestored]. confirm, if not nil, sees the backup once it has passed its
// check, and may call the restore off with an error. After that, or a damaged
// backup, the directory is as it was.
//
// Of cfg it uses ID, Dir, the stores, Logger, and the node's own address from Peers
// or else Addr. The stores must be empty.
func Restore(cfg Config, r io.Reader, confirm func(BackupSummary) error) error {
	target, err := cfg.target()
	if err != nil {
		return err
	}
	if target.Addr == "" {
		return fieldError("Peers", errors.New("it lacks this node, and Addr is empty; give the address at which others reach it"))
	}
	return failedTo("restore", backup.Restore(target, r, func(summary backup.Summary) error {
		if confirm == nil {
			return nil
		}
		return confirm(BackupSummary(summary))
	}))
}

// Recovery is what [Recover] would keep, and whom it would leave behind.
type Recovery struct {
	Cluster string // the old one, as in [Status]
	// Term and Index are those of the node's last entry. Of several survivors, take
	// the one with the highest Term, and among those the highest Index.
	Term, Index uint64
	// Time is about when the node last got a record, and is zero if it never did.
	Time time.Time
	// Dropped has the IDs of the other members.
	Dropped []string
}

// Recover is for a cluster whose quorum is gone for good. It makes the stopped node
// of cfg the only member of a new cluster. Start that node, and then the others
// with empty directories. No other member may be running.
//
// Commands that never reached this node are lost, acked or not. All that did reach
// it apply, acked or not. Every session ends with [ErrRestored]. confirm, if not
// nil, is asked before anything changes, and may call the recovery off with an
// error. If Recover is interrupted, run it again.
//
// It uses the same parts of cfg as [Restore].
func Recover(cfg Config, confirm func(Recovery) error) error {
	target, err := cfg.target()
	if err != nil {
		return err
	}
	return failedTo("recover", backup.Recover(target, func(plan backup.Recovery) error {
		if confirm == nil {
			return nil
		}
		return confirm(Recovery(plan))
	}))
}

func (cfg *Config) target() (t backup.Target, err error) {
	if err := checkID(cfg.ID); err != nil {
		return t, fieldError("ID", err)
	}
	if cfg.Dir == "" {
		return t, fieldError("Dir", errors.New("it is empty; name the directory for this node's data"))
	}
	t = backup.Target{
		ID:     cfg.ID,
		Dir:    cfg.Dir,
		Stores: cfg.stores(),
		Log:    orDefault(cfg.Logger),
	}
	if addr := cmp.Or(cfg.Peers[cfg.ID], cfg.Addr); addr != "" {
		if t.Addr, err = tcp.ListenAddress(addr); err != nil {
			return t, failedTo("this node's address", err)
		}
	}
	return t, nil
}
