package boltstate

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/raftonce/raftonce/internal/storage"
)

// Open opens the database at path, and creates it and its directory if need be. A good place
// is within the node's Config.Dir, so that the two are moved and lost together. Give the
// result to raftonce.Start as Config.Service.
func Open(path string, service Service) (*State, error) {
	if service == nil {
		return nil, errors.New("boltstate: the service is nil")
	}
	s := &State{service: service, path: path}
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		s.db, err = openBolt(path)
	}
	if err != nil {
		return nil, s.blame(err)
	}
	if err := errors.Join(os.RemoveAll(path+incoming), storage.SyncPath(filepath.Dir(path))); err != nil {
		return nil, errors.Join(s.blame(err), s.Close())
	}
	return s, nil
}

// Close closes the file. Call it once the node has stopped, which has then committed all that it may.
func (s *State) Close() error {
	if s.tx != nil {
		_ = s.tx.Rollback() // which fails only if the service has ended it
		s.tx, s.lent = nil, false
	}
	return s.blame(s.db.Close())
}

func (s *State) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("boltstate: %q: %w", s.path, err)
}

// mapAhead is how much address space to reserve for a file of that size. A commit that has to map
// more waits for any snapshot that is being written. On Windows, Bolt would make the file that large.
func mapAhead(size int64) int {
	if runtime.GOOS == "windows" || strconv.IntSize < 64 {
		return 0
	}
	return int(min(max(64<<30, 4*size), math.MaxInt))
}

func openBolt(path string) (db *bbolt.DB, err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil { // as Bolt does at some damage
			db, err = nil, corrupt(fmt.Errorf("%v", p))
		}
	}()
	var size int64
	if file, err := os.Stat(path); err == nil { // Bolt reports any error
		size = file.Size()
	}
	if size > 0 {
		if err := checkWhole(path, size); err != nil {
			return nil, err
		}
	}
	if db, err = open(path, bbolt.Options{InitialMmapSize: mapAhead(size), FreelistType: bbolt.FreelistMapType}); err != nil {
		return nil, err
	}
	if err := addRows(db); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func open(path string, options bbolt.Options) (*bbolt.DB, error) {
	options.Timeout = time.Second
	db, err := bbolt.Open(path, 0o600, &options)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, errors.New("it is in use; give each node a file of its own")
	case err != nil && !errors.As(err, new(syscall.Errno)):
		return nil, corrupt(err)
	}
	return db, err
}

// checkWhole only reads. Opening a file for writing reads past its end if it has been cut short.
func checkWhole(path string, size int64) error {
	db, err := open(path, bbolt.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	return errors.Join(db.View(func(tx *bbolt.Tx) error {
		if size < tx.Size() {
			return corrupt(fmt.Errorf("it has %d of its %d bytes", size, tx.Size()))
		}
		return nil
	}), db.Close())
}

const wayOut = "if the other members are sound, move the file and the node's data directory aside, and start with empty ones to rejoin; if not, restore a backup"

func corrupt(cause error) error {
	return fmt.Errorf("it is corrupt, or no Bolt file (%w); %s", cause, wayOut)
}

// addRows leaves a file as it is if that has our bucket, since it may prove to be another node's.
func addRows(db *bbolt.DB) error {
	var has bool
	err := db.View(func(tx *bbolt.Tx) error {
		rows := tx.Bucket(rowsBucket)
		if has = rows != nil; has && rows.Get(lentRow) != nil {
			return errors.New("its service has committed a transaction by itself, so it has commands that would run again; mend the service, and then " + wayOut)
		}
		return nil
	})
	if err != nil || has {
		return err
	}
	return db.Update(func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucket(rowsBucket)
		return err
	})
}
