package boltstate

import (
	"errors"
	"fmt"
	"io/fs"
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
		s.tx = nil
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
	var size int64
	if file, err := os.Stat(path); err == nil { // Bolt reports any error
		size = file.Size()
	}
	// Bolt panics at some damage, and reads past the end of a file that has been cut short.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			db, err = nil, corrupt(fmt.Errorf("%v", p))
		}
	}()
	db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, InitialMmapSize: mapAhead(size), FreelistType: bbolt.FreelistMapType})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, errors.New("it is in use; give each node a file of its own")
	case errors.As(err, new(*fs.PathError)), errors.As(err, new(syscall.Errno)):
		return nil, err
	case err != nil:
		return nil, corrupt(err)
	}
	if err := prepare(db, size); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func corrupt(cause error) error {
	return fmt.Errorf("it is corrupt, or no Bolt file (%w); if the other members are sound, move it and the node's data directory aside, "+
		"and start with empty ones to rejoin; if not, restore a backup", cause)
}

// prepare checks a file that had this size before it was opened, and gives it our bucket.
func prepare(db *bbolt.DB, size int64) error {
	var prepared bool
	err := db.View(func(tx *bbolt.Tx) error {
		if size != 0 && size < tx.Size() {
			return corrupt(fmt.Errorf("it has %d of its %d bytes", size, tx.Size()))
		}
		prepared = tx.Bucket(rowsBucket) != nil
		return nil
	})
	if err != nil || prepared {
		return err
	}
	return db.Update(func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucket(rowsBucket)
		return err
	})
}
