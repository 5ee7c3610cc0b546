package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/mattn/go-isatty"

	"github.com/raftonce/raftonce/internal/backup"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/wal"
)

func takeBackup(ctx context.Context, t *tool, args []string) error {
	var (
		summary backup.Summary
		path    = args[0]
	)
	fetch := func(w io.Writer) (err error) {
		summary, err = fetchBackup(ctx, t, w)
		return err
	}
	if path == "-" {
		if file, ok := t.stdout.(*os.File); ok && isatty.IsTerminal(file.Fd()) {
			return errors.New("a backup is not for a terminal; name a file, or redirect standard output")
		}
		if err := fetch(t.stdout); err != nil {
			return err
		}
		t.stdout = t.stderr
		return show(t, summary, summarize(summary))
	}
	if old, err := os.Stat(path); err == nil {
		if !old.Mode().IsRegular() {
			return fmt.Errorf("%q is not a plain file; name one, or - for standard output", path)
		}
		if err := t.confirm(ctx, fmt.Sprintf("%q will be replaced.", path)); err != nil {
			return err
		}
	}
	if err := writeWhole(path, fetch); err != nil {
		return err
	}
	return show(t, summary, summarize(summary))
}

// fetchBackup copies the leader's backup to w, and checks it on the way.
func fetchBackup(ctx context.Context, t *tool, w io.Writer) (backup.Summary, error) {
	ctx, cancel := t.within(ctx)
	defer cancel()
	r, checker := io.Pipe()
	fetched := make(chan error, 1)
	go func() {
		err := t.client.Backup(ctx, io.MultiWriter(w, checker, &meter{tool: t, verb: "received"}))
		checker.CloseWithError(err)
		fetched <- err
	}()
	summary, err := backup.Check(r)
	r.CloseWithError(err)
	if cause := <-fetched; err == nil {
		err = cause
	}
	return summary, err
}

// writeWhole makes path appear, on disk, only if write succeeds.
func writeWhole(path string, write func(io.Writer) error) error {
	partial, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".partial-*")
	if err != nil {
		return fmt.Errorf("cannot write %q: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	if err = write(partial); err == nil {
		err = partial.Sync()
	}
	if err = errors.Join(err, partial.Close()); err == nil {
		err = os.Rename(partial.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(partial.Name()))
	}
	return wal.SystemDir(filepath.Dir(path)).Sync()
}

// readBackup gives use the backup at path, and shows how far it has come.
func readBackup(ctx context.Context, t *tool, path string, use func(io.Reader) error) error {
	source := t.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		source = file
	}
	return use(io.TeeReader(storage.Until(ctx, source), &meter{tool: t, verb: "read"}))
}

func checkBackup(ctx context.Context, t *tool, args []string) error {
	return readBackup(ctx, t, args[0], func(r io.Reader) error {
		summary, err := backup.Check(r)
		if err != nil {
			return fmt.Errorf("%q: %w", args[0], err)
		}
		return show(t, summary, summarize(summary))
	})
}

func summarize(s backup.Summary) string {
	return fmt.Sprintf("a sound backup of cluster %s, taken %s at entry %d\n"+
		"%d commands run; service state of %s, version %d\n%d sessions, %d names, %d keys, %d timers, %d effects waiting",
		s.Cluster, stamp(s.Time), s.Index, s.Commands, size(s.ServiceBytes), s.ServiceVersion, s.Sessions, s.Names, s.Keys, s.Timers, s.Effects)
}
