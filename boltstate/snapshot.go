package boltstate

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"

	"github.com/raftonce/raftonce/internal/storage"
)

// incoming ends the name of the file that a Restore is writing.
const incoming = ".restoring"

// Snapshot returns the file as it was last committed.
func (s *State) Snapshot() (io.WriterTo, error) {
	if !s.durable {
		return nil, errNotDurable
	}
	tx, err := s.db.Begin(false)
	if err != nil {
		return nil, s.blame(err)
	}
	return view{tx}, nil
}

type view struct{ tx *bbolt.Tx }

func (v view) WriteTo(w io.Writer) (int64, error) { return v.tx.WriteTo(w) }
func (v view) Close() error                       { return v.tx.Rollback() }

// Restore writes a new file beside the old one, and renames it over that.
func (s *State) Restore(r io.Reader) (err error) {
	if !s.durable {
		return errNotDurable
	}
	next := s.path + incoming
	if err := s.build(next, bufio.NewReaderSize(r, 1<<20)); err != nil {
		return s.blame(errors.Join(err, os.RemoveAll(next)))
	}
	if err := s.Close(); err != nil {
		return err
	}
	if err := os.Rename(next, s.path); err != nil {
		return s.blame(err)
	}
	db, err := openBolt(s.path)
	if err != nil {
		return s.blame(err)
	}
	s.db = db
	return s.blame(storage.SyncPath(filepath.Dir(s.path)))
}

// build returns when path has a sound database, and is synced.
func (s *State) build(path string, r *bufio.Reader) error {
	fill := func(*bbolt.Tx) error { return nil }
	if isBolt(r) {
		if err := writeFile(path, r); err != nil {
			return err
		}
	} else if importer, ok := s.service.(Importer); ok {
		fill = func(tx *bbolt.Tx) error { return importer.Import(tx, r) }
	} else {
		_, err := io.Copy(io.Discard, r) // damage is the likelier cause, if there is any
		return cmp.Or(err, errors.New("the snapshot is no Bolt file; if it is from when the service kept its state in memory, make the service an Importer"))
	}
	db, err := openBolt(path)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }() // Update has synced
	return db.Update(fill)
}

// isBolt looks for the number that follows the header of a Bolt file's first page.
func isBolt(r *bufio.Reader) bool {
	const header, magic = 16, 0xED0CDAED
	start, err := r.Peek(header + 4)
	return err == nil && binary.NativeEndian.Uint32(start[header:]) == magic
}

func writeFile(path string, r io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(&storage.SyncingWriter{File: file}, r)
	return cmp.Or(err, file.Sync(), file.Close())
}
