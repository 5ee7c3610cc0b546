package replica

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/raftonce/raftonce/internal/wire"
)

// Durable is documented in package fsm.
type Durable interface {
	GetRow(key []byte) ([]byte, error)
	PutRow(key, value []byte) error
	ScanRows(from []byte, each func(key, value []byte) bool) error
	Commit() error
}

// rows is a Durable as the library uses it. After an error it does nothing more, so a caller
// may look at err once, before it lets anything be seen.
type rows struct {
	durable Durable
	err     error
}

func (r *rows) fail(what string, err error) {
	if err != nil {
		r.err = cmp.Or(r.err, fmt.Errorf("%s: %w", what, err))
	}
}

// get returns memory of its own, or nil.
func (r *rows) get(key []byte) []byte {
	if r.err != nil {
		return nil
	}
	value, err := r.durable.GetRow(key)
	if r.fail("GetRow", err); err != nil || len(value) == 0 {
		return nil
	}
	return bytes.Clone(value)
}

func (r *rows) read(key []byte, into wire.Row) (found bool) {
	value := r.get(key)
	return value != nil && r.decode(key, value, into)
}

func (r *rows) decode(key, value []byte, into wire.Row) (ok bool) {
	if err := wire.DecodeRow(value, into); err != nil {
		r.fail(fmt.Sprintf("row %q", key), err)
	}
	return r.err == nil
}

// put gives key and value away, since a database may keep them until it commits.
func (r *rows) put(key, value []byte) {
	if r.err == nil {
		r.fail("PutRow", r.durable.PutRow(key, value))
	}
}

func (r *rows) delete(key []byte) { r.put(key, nil) }

func (r *rows) write(key []byte, row wire.Row) {
	value, err := wire.EncodeRow(row)
	r.fail("a row does not encode", err)
	r.put(key, value)
}

func (r *rows) writeItem(key []byte, item wire.Item) {
	value, err := wire.EncodeItem(item)
	r.fail("a row does not encode", err)
	r.put(key, value)
}

// scan visits the rows from a key up to those of the kind end. each must neither keep what
// it is given nor use the database.
func (r *rows) scan(from []byte, end byte, each func(key, value []byte) bool) {
	if r.err == nil {
		r.fail("ScanRows", r.durable.ScanRows(from, func(key, value []byte) bool {
			return len(key) > 0 && key[0] < end && each(key, value) && r.err == nil
		}))
	}
}

// clear deletes every row.
func (r *rows) clear() {
	const atOnce = 4096
	for from := []byte{wire.RestoringRow}; from != nil; {
		var keys [][]byte
		r.scan(from, wire.KeyRow+1, func(key, _ []byte) bool {
			keys = append(keys, bytes.Clone(key))
			return len(keys) < atOnce
		})
		from = nil
		for _, key := range keys {
			r.delete(key)
			from = key
		}
	}
}

func (r *rows) commit() error {
	if r.err == nil {
		r.fail("Commit", r.durable.Commit())
	}
	return r.err
}
