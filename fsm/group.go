package fsm

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/raftonce/raftonce/internal/wire"
)

const maxGroup = 255

// ErrUnknownCommand is what a service in a [Group] returns for a command that
// is meant for another. The group returns it only if all of them do.
//
// Return it too, unwrapped and having changed nothing, for a command of a version that the cluster has not
// reached. From format 2 its idempotency key then stays free, so that a retry after the switch runs.
// Likewise a report, or a message on a link, is tried again.
var ErrUnknownCommand = wire.ErrUnknownCommand

// Group runs several services as one. Each sees every command, offer and timer,
// in the order given here, and has its own timer keys and its own part of the
// snapshot. The group's result, for a query too, is the first one that has a
// reply or an error.
//
// A group that is given to Group directly is merged into it. One that lies behind a
// service of yours counts its positions from 0 again.
//
// The number and order of the services are part of the stored state: every node
// must have the same. Group panics if given a nil service, a [Durable], or more than 255.
func Group(services ...Service) Service {
	var g group
	for i, service := range services {
		switch service := service.(type) {
		case nil:
			panic(fmt.Sprintf("raftonce: Group: service %d is nil", i))
		case Durable:
			panic(fmt.Sprintf("raftonce: Group: service %d is a Durable, whose commit could not cover the others; run it alone", i))
		case group:
			g = append(g, service...)
		default:
			g = append(g, service)
		}
	}
	if len(g) > maxGroup {
		panic(fmt.Sprintf("raftonce: Group: %d services, and the limit is %d", len(g), maxGroup))
	}
	return g
}

type group []Service

func (g group) Apply(c *Context, cmd []byte) ([]byte, error) {
	var first firstResult
	for i, service := range g {
		own := cmd
		if i < len(g)-1 {
			own = append([]byte(nil), cmd...) // each may keep, and so change, its command
		}
		c.call().As(i, func() { first.add(service.Apply(c, own)) })
	}
	return first.result()
}

func (g group) Query(c *QueryContext, query []byte) ([]byte, error) {
	first := firstResult{unknown: wire.ErrNoQuerier}
	for _, service := range g {
		if querier, ok := service.(Querier); ok && len(first.reply) == 0 && first.err == nil {
			if reply, err := querier.Query(c, query); !errors.Is(wire.RealError(err), wire.ErrNoQuerier) {
				first.add(reply, err)
			}
		}
	}
	return first.result()
}

func (g group) SessionOpened(c *Context, s Session) {
	each(g, c, func(o SessionObserver) { o.SessionOpened(c, s) })
}

func (g group) SessionEnded(c *Context, s Session, why EndReason) {
	each(g, c, func(o SessionObserver) { o.SessionEnded(c, s, why) })
}

func (g group) VersionRaised(c *Context, from uint64) {
	each(g, c, func(o VersionObserver) { o.VersionRaised(c, from) })
}

// each calls tell for the services that are an Observer.
func each[Observer any](g group, c *Context, tell func(Observer)) {
	for i, service := range g {
		if observer, ok := service.(Observer); ok {
			c.call().As(i, func() { tell(observer) })
		}
	}
}

// firstResult picks a group's result from those of its services.
type firstResult struct {
	reply      []byte
	err        error
	unknown    error
	understood bool
}

func (f *firstResult) add(reply []byte, err error) {
	if err = wire.RealError(err); errors.Is(err, ErrUnknownCommand) {
		if !errors.Is(f.unknown, ErrUnknownCommand) || wire.IsUntouched(f.unknown) { // one that may have acted speaks for all
			f.unknown = err
		}
		return
	}
	f.understood = true
	if len(f.reply) == 0 && f.err == nil {
		f.reply, f.err = bytes.Clone(reply), err // the next service may write to the same buffer
	}
}

func (f *firstResult) result() ([]byte, error) {
	if !f.understood {
		return nil, f.unknown
	}
	return f.reply, f.err
}

func (g group) Snapshot() (io.WriterTo, error) {
	views := make(groupView, 0, len(g))
	for i, service := range g {
		view, err := service.Snapshot()
		if err == nil && view == nil {
			err = errors.New("neither a view nor an error")
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("service %d: %w", i, err), views.Close())
		}
		views = append(views, view)
	}
	return views, nil
}

func (g group) Restore(r io.Reader) error {
	var count [1]byte
	if _, err := io.ReadFull(r, count[:]); err != nil {
		return err
	}
	if int(count[0]) != len(g) {
		return fmt.Errorf("the snapshot is of a group of %d services, and this group has %d", count[0], len(g))
	}
	for i, service := range g {
		if err := wire.ReadSection(r, service.Restore); err != nil {
			return fmt.Errorf("service %d: %w", i, err)
		}
	}
	return nil
}

// groupView is written as a count, and then a section for each service, so that
// one which reads ahead cannot take its neighbour's bytes.
type groupView []io.WriterTo

func (v groupView) WriteTo(to io.Writer) (int64, error) {
	w := &countingWriter{w: to}
	if _, err := w.Write([]byte{byte(len(v))}); err != nil {
		return w.n, err
	}
	for i, view := range v {
		if err := wire.WriteSection(w, view); err != nil {
			return w.n, fmt.Errorf("service %d: %w", i, err)
		}
	}
	return w.n, nil
}

func (v groupView) Close() (err error) {
	for _, view := range v {
		if closer, ok := view.(io.Closer); ok {
			err = errors.Join(err, closer.Close())
		}
	}
	return err
}

type countingWriter struct {
	w io.Writer
	n int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.n += int64(n)
	return n, err
}
