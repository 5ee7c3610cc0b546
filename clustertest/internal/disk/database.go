package disk

import (
	"bytes"
	"encoding/gob"
	"io"
	"maps"
	"slices"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
)

// database makes a Durable of any service. Each Commit, and each Restore, is one write of the
// service's snapshot and of the rows.
type database struct {
	wrap.Inner
	mount *Mount

	rows    map[string][]byte // as the open transaction sees them
	keys    []string          // of those, sorted
	changed map[string]bool   // since the last commit
}

// dump is a snapshot of a database.
type dump struct {
	State []byte
	Rows  map[string][]byte
}

// Database returns service as a Durable on this disk, in the state of its last commit.
func (m *Mount) Database(service raftonce.Service) (raftonce.Service, error) {
	d := &database{Inner: wrap.Inner{Service: service}, mount: m}
	return d, d.load(read(m, func(c *contents) dump { return dump{c.state, maps.Clone(c.rows)} }))
}

// Touch counts as a write to a database that lies elsewhere, and returns its error.
func (m *Mount) Touch() error { return m.write(Database, func(*contents) error { return nil }) }

func (d *database) load(from dump) error {
	d.rows, d.keys, d.changed = from.Rows, slices.Sorted(maps.Keys(from.Rows)), map[string]bool{}
	if from.State == nil {
		return nil
	}
	return d.Service.Restore(bytes.NewReader(from.State))
}

func (d *database) GetRow(key []byte) ([]byte, error) { return d.rows[string(key)], nil }

func (d *database) PutRow(key, value []byte) error {
	name := string(key)
	switch i, found := slices.BinarySearch(d.keys, name); {
	case value == nil && found:
		d.keys = slices.Delete(d.keys, i, i+1)
	case value != nil && !found:
		d.keys = slices.Insert(d.keys, i, name)
	}
	set(d.rows, name, value)
	d.changed[name] = true
	return nil
}

func set(rows map[string][]byte, key string, value []byte) {
	if rows[key] = value; value == nil {
		delete(rows, key)
	}
}

func (d *database) ScanRows(from []byte, each func(key, value []byte) bool) error {
	first, _ := slices.BinarySearch(d.keys, string(from))
	for _, key := range d.keys[first:] {
		if !each([]byte(key), d.rows[key]) {
			break
		}
	}
	return nil
}

func (d *database) Commit() error {
	state, err := wrap.Bytes(d.Service)
	if err != nil {
		return err
	}
	defer clear(d.changed)
	return d.mount.write(Database, func(c *contents) error {
		c.state = state
		for key := range d.changed {
			set(c.rows, key, d.rows[key])
		}
		return nil
	})
}

func (d *database) Snapshot() (io.WriterTo, error) {
	state, err := wrap.Bytes(d.Service)
	b := new(bytes.Buffer)
	if err == nil {
		err = gob.NewEncoder(b).Encode(dump{state, d.rows})
	}
	return b, err
}

func (d *database) Restore(r io.Reader) error {
	from := dump{Rows: map[string][]byte{}}
	if err := gob.NewDecoder(r).Decode(&from); err != nil {
		return err
	}
	if err := d.load(from); err != nil {
		return err
	}
	return d.mount.write(Database, func(c *contents) error {
		c.state, c.rows = from.State, maps.Clone(from.Rows)
		return nil
	})
}
