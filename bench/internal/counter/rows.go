package counter

import (
	"encoding/binary"
	"math/bits"
	"path/filepath"
	"sync/atomic"

	"go.etcd.io/bbolt"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/boltstate"
)

var bucket = []byte("commands")

// Rows is a counter on disk. It stores each command as a row, under its number.
type Rows struct {
	// Scattered reverses the bits of each number, so that rows fall all over the table.
	Scattered bool

	applied atomic.Uint64
	_       [128]byte // replicas in one process must not share a cache line
}

// Open returns the service, whose database lies in dir.
func (r *Rows) Open(dir string) (raftonce.Service, error) {
	return boltstate.Open(filepath.Join(dir, "state.db"), r)
}

// Applied may be called at any time. After a start, it is 0 until a command has applied.
func (r *Rows) Applied() uint64 { return r.applied.Load() }

func (r *Rows) Apply(tx *bbolt.Tx, _ *raftonce.Context, cmd []byte) ([]byte, error) {
	rows, err := tx.CreateBucketIfNotExists(bucket)
	if err != nil {
		return nil, err
	}
	number, err := rows.NextSequence()
	if err != nil {
		return nil, err
	}
	r.applied.Store(number)
	if r.Scattered {
		number = bits.Reverse64(number)
	} else {
		rows.FillPercent = 1 // as Bolt advises for a table that only grows at its end
	}
	key := binary.BigEndian.AppendUint64(nil, number)
	return key, rows.Put(key, cmd)
}
