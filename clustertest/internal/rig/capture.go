package rig

import (
	"bytes"
	"errors"
	"io"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/clustertest/internal/wrap"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

var errMoved = errors.New("the replica moved on while it was read")

// capture is a replica's state at one entry.
type capture struct {
	Index   uint64
	Library []byte // canonical
	Service []byte // what the service's view wrote
	State   string // from Config.State
}

func (l *local) capture() (*capture, error) {
	c := new(capture)
	err := l.inside.Machine.Read(func() {
		l.spy.report()
		c.Index = l.inside.Machine.Progress().Index
		if l.describe != nil {
			c.State = l.describe(l.spy.Service)
		}
	})
	if err != nil {
		return nil, err
	}
	view, err := l.fsm.Snapshot()
	if err != nil {
		return nil, err
	}
	defer view.Release()
	if snapshot, ours := view.(*replica.Snapshot); ours {
		if snapshot.Index() != c.Index {
			return nil, errMoved
		}
		c.Library, c.Service, err = Split(snapshot)
		return c, err
	}
	if l.inside.Machine.Progress().Index != c.Index {
		return nil, errMoved
	}
	c.Library, c.Service, err = splitWrapped(view)
	return c, err
}

// splitWrapped is Split for the snapshot of a wrapped FSM.
func splitWrapped(view raft.FSMSnapshot) (library, service []byte, err error) {
	var whole bytes.Buffer
	if err := view.Persist(wrap.Sink{Writer: &whole}); err != nil {
		return nil, nil, err
	}
	inner, err := replica.InnerSnapshot(bytes.NewReader(whole.Bytes()))
	if err == nil {
		service, err = io.ReadAll(inner)
	}
	return whole.Next(whole.Len() - len(service)), service, err
}

// Split writes a snapshot, and returns its two parts.
func Split(s *replica.Snapshot) (library, service []byte, err error) {
	var part, whole bytes.Buffer
	if err := errors.Join(s.WriteLibrary(&part), s.Write(&whole)); err != nil {
		return nil, nil, err
	}
	whole.Next(part.Len())
	service, err = io.ReadAll(wire.NewSectionReader(&whole))
	return part.Bytes(), service, err
}
