package replica_test

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
)

// snapshotOf makes a snapshot by hand, with an empty list as the service's part.
func snapshotOf(t *testing.T, items ...wire.Item) []byte {
	t.Helper()
	var buf bytes.Buffer
	w := wire.NewItemWriter(&buf)
	for _, item := range items {
		w.Put(item)
	}
	if err := errors.Join(w.Close(), wire.WriteSection(&buf, strings.NewReader("[]"))); err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

// closable is a service's view that counts its Close calls.
type closable struct {
	write  func(io.Writer) (int64, error)
	closes int
}

func (v *closable) WriteTo(w io.Writer) (int64, error) { return v.write(w) }
func (v *closable) Close() error                       { v.closes++; return nil }

func TestARetryOnANodeThatSawOnlyTheSnapshotGetsTheFirstReply(t *testing.T) {
	n := newNode(t, &list{})
	s := n.open(1)
	n.expectAcks(batch(s, 0, 1, "a", "b"), "1:1", "2:2")
	restored := blankNode(t, &list{}).load(n.save())
	restored.expectAcks(batch(s, 0, 1, "a", "b"), "1:1", "2:2")
	restored.expectRun("a", "b")
}

func TestApplyGoesOnWhileASnapshotIsWrittenAndLeavesItAlone(t *testing.T) {
	n := newNode(t, &list{})
	s := n.open(1)
	n.expectAcks(batch(s, 0, 1, "a", "b"), "1:1", "2:2")
	want := n.save()

	writing, proceed := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(proceed) })
	defer release()
	n.service.snapshot = func(state *bytes.Reader) (io.WriterTo, error) {
		return &closable{write: func(w io.Writer) (int64, error) {
			close(writing)
			<-proceed
			return state.WriteTo(w)
		}}, nil
	}
	view := n.view()
	n.expectAcks(batch(s, 2, 3, "c"), "3:3") // frees the replies before the view is written

	var to sink
	persisted, applied := make(chan error, 1), make(chan any, 1)
	go func() { persisted <- view.Persist(&to) }()
	harness.Receive(t, "WriteTo", writing)
	go func() {
		applied <- n.applyData(harness.Entry(&wire.Entry{Records: []wire.Record{batch(s, 3, 4, "d")}}))
	}()
	harness.Receive(t, "Apply beside WriteTo", applied)
	n.expectRun("a", "b", "c", "d")

	release()
	if err := harness.Receive(t, "Persist", persisted); err != nil || !bytes.Equal(to.Bytes(), want) {
		t.Errorf("wrote %q, with %v; want %q", to.Bytes(), err, want)
	}
}

func TestAViewIsClosedOnceWhetherItWasWrittenOrNot(t *testing.T) {
	for name, c := range map[string]struct {
		persist bool
		err     error
	}{
		"never written":   {},
		"written":         {persist: true},
		"failed to write": {persist: true, err: errors.New("no space")},
	} {
		t.Run(name, func(t *testing.T) {
			own := &closable{write: func(io.Writer) (int64, error) { return 0, c.err }}
			n := newNode(t, &list{snapshot: func(*bytes.Reader) (io.WriterTo, error) { return own, nil }})
			view := n.view()
			if c.persist {
				var to sink
				if err := view.Persist(&to); !errors.Is(err, c.err) || to.cancelled != (c.err != nil) || to.closed == to.cancelled {
					t.Errorf("Persist: %v; the sink is closed: %t, and cancelled: %t", err, to.closed, to.cancelled)
				}
			}
			if view.Release(); own.closes != 1 {
				t.Errorf("the view was closed %d times", own.closes)
			}
		})
	}
}

func TestAServiceThatCannotSnapshotGoesOnApplying(t *testing.T) {
	for _, cause := range []error{errors.New("busy"), nil} {
		n := newNode(t, &list{snapshot: func(*bytes.Reader) (io.WriterTo, error) { return nil, cause }})
		if _, err := n.Snapshot(); err == nil || (cause != nil && !errors.Is(err, cause)) {
			t.Errorf("the service gave no view and %v; Snapshot returned %v", cause, err)
		}
		n.expectAcks(batch(n.open(1), 0, 1, "a"), "1:1")
	}
}

// brokenView panics when it is written.
type brokenView struct{}

func (brokenView) WriteTo(io.Writer) (int64, error) { panic("boom") }

func TestAPanicInASnapshotFailsOnlyThatSnapshot(t *testing.T) {
	for _, take := range []func(*bytes.Reader) (io.WriterTo, error){
		func(*bytes.Reader) (io.WriterTo, error) { panic("boom") },
		func(*bytes.Reader) (io.WriterTo, error) { return brokenView{}, nil },
	} {
		n := newNode(t, &list{snapshot: take})
		snapshot, err := n.Snapshot()
		if err == nil {
			err = snapshot.Persist(new(sink))
		}
		if err == nil || !strings.Contains(err.Error(), "boom") {
			t.Errorf("got the error %v", err)
		}
		n.expectAcks(batch(n.open(1), 0, 1, "a"), "1:1")
	}
}

func TestARestoredReplicaReportsTheSameProgress(t *testing.T) {
	n := newNode(t, &list{})
	n.commit(batch(n.open(1), 0, 1, "a"))
	if got, want := blankNode(t, &list{}).load(n.save()).Progress(), n.Progress(); got != want {
		t.Errorf("got %+v; want %+v", got, want)
	}
}
