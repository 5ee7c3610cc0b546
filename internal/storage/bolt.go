package storage

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"syscall"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// lockTimeout is how long Bolt waits for a file that another process holds.
// Without one it waits for ever.
const lockTimeout = time.Second

func openBolt(path string) (store *raftboltdb.BoltStore, err error) {
	if err = checkBolt(path); err == nil {
		store, err = raftboltdb.New(raftboltdb.Options{
			Path: path,
			// The free list is rebuilt on opening. Writing it with every entry halves
			// the speed after a large compaction. Entries are still synced.
			BoltOptions: &bbolt.Options{Timeout: lockTimeout, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
		})
	}
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		err = errors.New("it is in use by another node; stop that one, or use another directory")
	case errors.Is(err, syscall.ENOSPC):
		err = cannotWrite(err)
	case err != nil && !errors.As(err, new(syscall.Errno)):
		err = fmt.Errorf("%s is corrupt (%w); %s", BoltFile, err, WayOut)
	}
	return store, err
}

// checkBolt walks the file before Bolt does. Opened for writing, Bolt meets damage
// with a memory fault, or with a panic on a goroutine of its own, and either
// kills the process.
func checkBolt(path string) (err error) {
	file, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && file.Size() == 0) {
		return nil
	} else if err != nil {
		return err
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockTimeout, ReadOnly: true})
	if err != nil {
		return err
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
		err = errors.Join(err, db.Close())
	}()
	// The file may have grown while we waited for its lock.
	if file, err = os.Stat(path); err != nil {
		return err
	}
	return db.View(func(tx *bbolt.Tx) error {
		if file.Size() < tx.Size() {
			return fmt.Errorf("it is cut off at %d of %d bytes", file.Size(), tx.Size())
		}
		if err := checkOrder(tx.Cursor(), tx.Cursor()); err != nil {
			return err
		}
		return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error { return checkOrder(bucket.Cursor(), bucket.Cursor()) })
	})
}

// checkOrder checks that a bucket's keys rise, and that a search finds each.
func checkOrder(walk, search *bbolt.Cursor) error {
	var last []byte
	for key, _ := walk.First(); key != nil; key, _ = walk.Next() {
		if found, _ := search.Seek(key); bytes.Compare(last, key) >= 0 || !bytes.Equal(found, key) {
			return fmt.Errorf("key %.16x is out of order", key)
		}
		last = key
	}
	return nil
}
