package release

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/storage"
)

// hashes has one for each file, or for each key in a Bolt file.
type hashes map[string][sha256.Size]byte

// fingerprint describes all that a stopped node has stored. Bolt's file is read by
// its keys, because raft-boltdb commits an empty transaction whenever it opens one.
func fingerprint(t *testing.T, dir string) hashes {
	all := hashes{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if entry.Name() == storage.BoltFile {
			return all.addBolt(path)
		}
		content, err := os.ReadFile(path)
		all[path] = sha256.Sum256(content)
		return err
	}))
	return all
}

func (all hashes) addBolt(path string) error {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: harness.Patience})
	if err != nil {
		return err
	}
	err = db.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			return bucket.ForEach(func(key, value []byte) error {
				all[fmt.Sprintf("%s %q %q", path, name, key)] = sha256.Sum256(value)
				return nil
			})
		})
	})
	return errors.Join(err, db.Close())
}
