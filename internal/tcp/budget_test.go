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

func TestAStrangerMakesRoomOnlyOnceItHasHadItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			b      budget
			closed int
		)
		b.clients, _ = b.shares()
		conn := countedClose{closed: &closed}
		for _, strangers := b.shares(); b.strangers.Len() < strangers-1; {
			b.enter(conn).begin()
		}
		b.enter(conn) // which stays silent
		for _, step := range []struct {
			wait   time.Duration
			closed int
		}{{0, 0}, {timeToBegin, 1}, {timeToBegin, 1}, {timeToFinish, 2}} {
			time.Sleep(step.wait)
			if s := b.enter(conn); s != nil {
				s.begin()
			}
			if closed != step.closed {
				t.Fatalf("%d have been closed; want %d", closed, step.closed)
			}
		}
	})
}
