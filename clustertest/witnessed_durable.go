package clustertest

import (
	"bytes"
	"io"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
)

// kitRow sorts after all of the library's rows.
const kitRow = "\xffclustertest"

// durableGroup is a witnessedGroup whose user's service is a Durable. The rest of the group
// is stored as one more row, and so is lost or kept together with what it has witnessed.
type durableGroup struct {
	*witnessedGroup
	raftonce.Durable
	loaded bool
}

// stateless keeps a service out of its group's snapshot.
type stateless struct{ wrap.Inner }

func (stateless) Snapshot() (io.WriterTo, error) { return new(bytes.Reader), nil }
func (stateless) Restore(io.Reader) error        { return nil }

func (g *durableGroup) load() error {
	row, err := g.Durable.GetRow([]byte(kitRow))
	if g.loaded = true; err != nil || row == nil {
		return err
	}
	return g.Service.Restore(bytes.NewReader(row))
}

// GetRow is the first call that a node makes.
func (g *durableGroup) GetRow(key []byte) ([]byte, error) {
	if !g.loaded {
		if err := g.load(); err != nil {
			return nil, err
		}
	}
	return g.Durable.GetRow(key)
}

func (g *durableGroup) Commit() error {
	row, err := wrap.Bytes(g.Service)
	if err == nil {
		err = g.PutRow([]byte(kitRow), row)
	}
	if err != nil {
		return err
	}
	return g.Durable.Commit()
}

func (g *durableGroup) Snapshot() (io.WriterTo, error) { return g.user.Snapshot() }

func (g *durableGroup) Restore(r io.Reader) error {
	if err := g.user.Restore(r); err != nil {
		return err
	}
	return g.load()
}

func (g *durableGroup) Close() error { return wrap.Release(g.user) }
