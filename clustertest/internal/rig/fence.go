package rig

import (
	"bytes"
	"errors"
	"io"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/wrap"
)

var errCrashed = errors.New("this node has crashed")

// fence stands between a node and a user's Durable. A node that has crashed runs on for a
// while in this process: it must commit nothing more, and give the database up to its next life.
type fence struct {
	inner   wrap.Inner
	durable raftonce.Durable
	opened  raftonce.Service // what is closed in the end
	crashed func() bool
	write   func() error // comes before each Commit and Restore

	turn   chan struct{} // holds a token during each call; a mutex would stop a simulated clock
	closed bool
}

func newFence(service, opened raftonce.Service, crashed func() bool) *fence {
	return &fence{
		inner: wrap.Inner{Service: service}, durable: opened.(raftonce.Durable), opened: opened,
		crashed: crashed, write: func() error { return nil }, turn: make(chan struct{}, 1),
	}
}

func (f *fence) call(do func() error) error {
	f.turn <- struct{}{}
	defer func() { <-f.turn }()
	if f.closed {
		return errCrashed
	}
	return do()
}

// apply is call for what can report an error only by panicking.
func (f *fence) apply(do func()) {
	if err := f.call(func() error { do(); return nil }); err != nil {
		panic(err)
	}
}

func (f *fence) change(do func() error) error {
	if err := f.write(); err != nil {
		return err
	}
	if f.crashed() {
		return errCrashed
	}
	return f.call(do)
}

// close may be called twice, and on a nil fence.
func (f *fence) close() (err error) {
	if f != nil {
		_ = f.call(func() error {
			f.closed, err = true, wrap.Release(f.opened)
			return nil
		})
	}
	return err
}

func (f *fence) Apply(c *raftonce.Context, cmd []byte) (reply []byte, err error) {
	f.apply(func() {
		reply, err = f.inner.Apply(c, cmd)
		reply = bytes.Clone(reply) // it may lie in the database's memory
	})
	return reply, err
}

func (f *fence) Query(c *raftonce.QueryContext, query []byte) (reply []byte, err error) {
	f.apply(func() {
		reply, err = f.inner.Query(c, query)
		reply = bytes.Clone(reply)
	})
	return reply, err
}

func (f *fence) SessionOpened(c *raftonce.Context, s raftonce.Session) {
	f.apply(func() { f.inner.SessionOpened(c, s) })
}

func (f *fence) SessionEnded(c *raftonce.Context, s raftonce.Session, why raftonce.EndReason) {
	f.apply(func() { f.inner.SessionEnded(c, s, why) })
}

func (f *fence) VersionRaised(c *raftonce.Context, from uint64) {
	f.apply(func() { f.inner.VersionRaised(c, from) })
}

// Snapshot writes the view at once, since one that stayed open would keep the database from closing.
func (f *fence) Snapshot() (io.WriterTo, error) {
	var whole []byte
	err := f.call(func() (err error) {
		whole, err = wrap.Bytes(f.inner)
		return err
	})
	return bytes.NewReader(whole), err
}

func (f *fence) Restore(r io.Reader) error {
	return f.change(func() error { return f.inner.Restore(r) })
}

func (f *fence) Commit() error { return f.change(f.durable.Commit) }

func (f *fence) GetRow(key []byte) (value []byte, _ error) {
	err := f.call(func() (err error) {
		value, err = f.durable.GetRow(key)
		value = bytes.Clone(value)
		return err
	})
	return value, err
}

func (f *fence) PutRow(key, value []byte) error {
	return f.call(func() error { return f.durable.PutRow(key, value) })
}

func (f *fence) ScanRows(from []byte, each func(key, value []byte) bool) error {
	return f.call(func() error { return f.durable.ScanRows(from, each) })
}
