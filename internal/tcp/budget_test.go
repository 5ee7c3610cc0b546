package tcp

import (
	"net"
	"testing"
	"testing/synctest"
	"time"
)

type countedClose struct {
	net.Conn
	closed *int
}

func (c countedClose) Close() error {
	*c.closed++
	return nil
}

func TestHalfOfTheStrangersGetTimeToFinishAndTheRestMakeRoomSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			b      budget
			closed int
		)
		clients, strangers := b.shares()
		b.clients = clients
		for _, step := range []struct {
			wait   time.Duration
			closed int
		}{{0, 0}, {timeToBegin / 2, 0}, {timeToBegin / 2, strangers / 2}, {timeToFinish, strangers}} {
			time.Sleep(step.wait)
			closed = 0
			for s := b.enter(countedClose{closed: &closed}); s != nil; s = b.enter(countedClose{closed: &closed}) {
				s.begin() // and then it stalls
			}
			if closed != step.closed {
				t.Fatalf("%d have been closed; want %d", closed, step.closed)
			}
		}
	})
}
