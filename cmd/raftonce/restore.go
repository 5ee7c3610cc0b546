package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/cmd/raftonce/internal/inspect"
	"github.com/raftonce/raftonce/internal/backup"
	"github.com/raftonce/raftonce/internal/tcp"
)

const nextSteps = "Start node %s on %q. Then start the other members with empty directories."

// offline returns what Restore and Recover need of a node's config.
func offline(t *tool) (cfg raftonce.Config, err error) {
	cfg = raftonce.Config{ID: t.id, Dir: t.dir, Logger: slog.New(slog.DiscardHandler)}
	if t.advertise != "" {
		if cfg.Addr, err = tcp.DialAddress(t.advertise); err != nil {
			return cfg, usageError("-advertise: " + err.Error())
		}
	}
	return cfg, nil
}

func restoreBackup(ctx context.Context, t *tool, args []string) error {
	cfg, err := offline(t)
	switch {
	case err != nil:
		return err
	case t.id == "" || t.advertise == "":
		return usageError("restore needs both -id and -advertise")
	case args[0] == "-" && !t.yes:
		return usageError("with the backup on standard input, nobody can be asked; run `raftonce check`, and pass -yes")
	}
	var summary backup.Summary
	err = readBackup(ctx, t, args[0], func(r io.Reader) error {
		return raftonce.Restore(cfg, r, func(s raftonce.BackupSummary) error {
			summary = backup.Summary(s)
			return t.confirm(ctx, fmt.Sprintf("This is %s\n\nThe new cluster will lack every command after entry %d, acked or not. Every session will end.\n"+
				"Effects that were waiting will run again. No member of the old cluster may be running.", summarize(summary), s.Index))
		})
	})
	if err != nil {
		return err
	}
	return show(t, summary, fmt.Sprintf("Restored. "+nextSteps, word(t.id), t.dir))
}

func recoverCluster(ctx context.Context, t *tool, _ []string) error {
	cfg, err := offline(t)
	if err != nil {
		return err
	}
	if cfg.ID, err = inspect.Owner(t.dir); err != nil {
		return err
	}
	var plan backup.Recovery
	err = raftonce.Recover(cfg, func(r raftonce.Recovery) error {
		plan = backup.Recovery(r)
		var loss strings.Builder
		fmt.Fprintf(&loss, "Node %s of cluster %s has the log through term %d, entry %d", word(cfg.ID), r.Cluster, r.Term, r.Index)
		if !r.Time.IsZero() {
			fmt.Fprintf(&loss, ", of %s", stamp(r.Time))
		}
		fmt.Fprintf(&loss, ".\nOf several survivors, recover the one with the highest term, and then the highest entry.\n\n"+
			"The new cluster will lack every later command, acked or not. Every session will end.\n"+
			"These members will be dropped, and none may be running: %q", r.Dropped)
		return t.confirm(ctx, loss.String())
	})
	if err != nil {
		return err
	}
	return show(t, plan, fmt.Sprintf("Recovered. "+nextSteps, word(cfg.ID), t.dir))
}
