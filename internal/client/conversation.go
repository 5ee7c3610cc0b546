package client

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

var errSilent = errors.New("the leader is silent")

// connection leads to a node that has given its answer.
type connection struct {
	*tcp.Conn
	confirms bool // its protocol has a Welcome answered with a Confirm
}

// conversation is the life of one connection to a leader: a reader, a writer,
// and a watchdog that ends both.
type conversation struct {
	client *Client
	finder *finder
	link   *connection

	progressed atomic.Bool // something has got through, beyond the first pong
	ping       atomic.Bool // the writer should send one

	// The writer's.
	saidGoodbye bool
	toldEvents  wire.EventFloor

	// These may be read when run has returned.
	silences int  // connections in a row that fell silent with no ack; each doubles the patience
	ended    bool // the leader said that the session is over
}

// run returns why the connection has ended.
func (v *conversation) run(ctx context.Context) error {
	ctx, end := context.WithCancelCause(ctx)
	var (
		running sync.WaitGroup
		readErr error
	)
	v.link.TakeReceived() // so that the Welcome does not count as a pong
	v.ping.Store(true)    // tells the leader that this is the connection we chose
	running.Go(func() {
		readErr = v.read()
		end(readErr)
	})
	running.Go(func() { end(v.write(ctx)) })
	end(v.watch(ctx))
	_ = v.link.Close()
	running.Wait()

	err := context.Cause(ctx)
	switch {
	case v.ended:
		return readErr
	case v.progressed.Load():
		v.silences = 0
	case errors.Is(err, errSilent) && v.waiting():
		// On a slow link, a ping waits behind a large command for longer than
		// our patience. Without this, that command would never get through.
		v.silences = min(v.silences+1, 5)
	}
	return err
}

func (v *conversation) waiting() bool {
	c := v.client
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.awaitsAnswer()
}

// watch keeps the session alive, and returns if the leader does not answer. A
// frozen process keeps its sockets open, so nothing else would tell.
func (v *conversation) watch(ctx context.Context) error {
	c := v.client
	// Silence is counted in looks, not in time, so that a pause of this process
	// is not held against the leader.
	// While an answer is awaited, two looks of silence bring a ping.
	const looks, looksToPing = 8, 2
	welcome := c.welcome.Load()
	look, keepAlive := welcome.Patience/looks, welcome.TTL/4
	timer := time.NewTimer(look)
	defer timer.Stop()
	for pinged, unanswered, silent := time.Now(), true, 0; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-c.expect:
			timer.Reset(look)
			continue
		case <-timer.C:
		}
		if v.progressed.Load() {
			v.silences = 0
		}
		if silent++; v.link.TakeReceived() {
			unanswered, silent = false, 0
		} else if silent >= looks<<v.silences {
			return errSilent
		}

		c.mu.Lock()
		waiting := c.awaitsAnswer()
		ask := time.Since(pinged) >= keepAlive || (waiting && !unanswered && silent >= looksToPing)
		unanswered = unanswered || ask
		idle := !waiting && !unanswered
		c.idle = idle
		c.mu.Unlock()
		if idle {
			silent = 0
		}

		if ask {
			pinged = time.Now()
			v.ping.Store(true)
			c.wakeWriter.Ring()
		}
		if idle {
			timer.Reset(keepAlive - time.Since(pinged)) // thousands of idle clients must cost little
		} else {
			timer.Reset(look)
		}
	}
}
