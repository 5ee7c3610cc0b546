package tcp

import (
	"container/list"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"time"
)

const (
	// maxTurn is when a turn lapses. A handshake that takes longer is probably not
	// computing, but waiting in a function of the user's TLS config.
	maxTurn = 10 * time.Millisecond

	tlsHeader = 5 // of a record; its last two bytes are the length of the rest
)

var errGone = errors.New("it hung up, timed out or made room while it waited for its turn")

// turns lets a few TLS handshakes compute at a time. If all of a crowd's did, they
// would all time out together, and raft's heartbeats would wait behind them.
//
// The newest goes first. It is the likeliest to finish before its client gives up,
// and a peer that dials during a rush does not wait for all who came before it.
type turns struct {
	mu      sync.Mutex
	free    int
	waiting list.List // of chan struct{}, oldest first; the lobby bounds them
}

// take waits for a turn, and reports whether it got one before gone was closed.
func (t *turns) take(gone <-chan struct{}) bool {
	given := make(chan struct{})
	t.mu.Lock()
	place := t.waiting.PushBack(given)
	t.deal()
	t.mu.Unlock()
	select {
	case <-given:
		return true
	case <-gone:
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-given:
		return true
	default:
		t.waiting.Remove(place)
		return false
	}
}

func (t *turns) giveBack() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.free++
	t.deal()
}

// deal needs t.mu.
func (t *turns) deal() {
	if t.free > 0 && t.waiting.Len() > 0 {
		t.free--
		close(t.waiting.Remove(t.waiting.Back()).(chan struct{}))
	}
}

// await frames raw, and returns once its first TLS record has come and it has a turn.
// The turn lasts until raw is next read or written. A connection that does not start
// with TLS needs none. deadline is the one that raw has.
func (t *turns) await(raw net.Conn, deadline time.Time) (*Conn, error) {
	holder := &turnHolder{Conn: raw, end: func() {}}
	plain := NewConn(holder)
	header, err := plain.r.Peek(tlsHeader)
	if err != nil || header[0] != tlsRecord {
		return plain, err
	}
	size := tlsHeader + int(binary.BigEndian.Uint16(header[tlsHeader-2:]))
	if _, err := plain.r.Peek(min(size, plain.r.Size())); err != nil {
		return plain, err
	}

	// The other side now waits for us, so a read ends only with the connection, and
	// nothing is computed for one that has ended. A hello that fills the buffer cannot
	// be watched so, and waits for its turn until the deadline.
	ctx, gone := context.WithDeadline(context.Background(), deadline)
	defer gone()
	var watching sync.WaitGroup
	watching.Go(func() {
		if _, err := plain.r.Peek(plain.r.Size()); err != nil {
			gone()
		}
	})
	if !t.take(ctx.Done()) {
		watching.Wait()
		return plain, errGone
	}
	_ = raw.SetReadDeadline(time.Now()) // if this fails, raw is closed, which ends the read too
	watching.Wait()

	giveBack := sync.OnceFunc(t.giveBack)
	lapse := time.AfterFunc(maxTurn, giveBack)
	holder.end = sync.OnceFunc(func() {
		lapse.Stop()
		giveBack()
	})
	return plain, raw.SetReadDeadline(deadline)
}

// turnHolder ends a connection's turn when the handshake has to wait for the network.
type turnHolder struct {
	net.Conn
	end func()
}

func (h *turnHolder) Read(p []byte) (int, error) {
	h.end()
	return h.Conn.Read(p)
}

func (h *turnHolder) Write(p []byte) (int, error) {
	h.end()
	return h.Conn.Write(p)
}
