package rig

import (
	"bytes"
	"errors"

	"github.com/raftonce/raftonce/clustertest/internal/wrap"
)

var errMoved = errors.New("the replica moved on while it was read")

// capture is a replica's state at one entry.
type capture struct {
	Index   uint64
	Library []byte // canonical
	Service []byte // what the service's view wrote; nothing for a database, whose bytes differ among replicas
	State   string // from Config.State
}

func (l *local) capture() (*capture, error) {
	c := new(capture)
	var (
		library bytes.Buffer
		err     error
	)
	stopped := l.inside.Machine.Read(func() {
		l.spy.report()
		c.Index = l.inside.Machine.Progress().Index
		if l.describe != nil {
			c.State = l.describe(l.spy.Service)
		}
		if err = l.inside.Machine.WriteLibrary(&library); err == nil && l.fence == nil {
			c.Service, err = wrap.Bytes(l.spy.Service)
		}
	})
	c.Library = library.Bytes()
	return c, errors.Join(stopped, err)
}
