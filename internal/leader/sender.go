package leader

import (
	"sync"
	"time"

	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

const (
	// lingerTimeout bounds how long a finished connection stays open, so that
	// the client can read its last messages.
	lingerTimeout = time.Second
	// keptBuffer is the largest buffer that an idle connection keeps.
	keptBuffer = 64 << 10
)

// sender writes to a client. Sending never waits: a client that
// does not read loses its connection, and holds up nobody.
type sender struct {
	link  *tcp.Conn
	limit int
	wake  queue.Bell
	taken queue.Bell    // the writer has taken what was queued
	done  chan struct{} // closed with finished

	mu       sync.Mutex
	frames   []byte // not yet written; at most limit bytes and one frame
	finished bool   // nothing more is taken
	farewell bool   // the last message tells the client to hang up
	linger   *time.Timer
}

func newSender(link *tcp.Conn, limit int) *sender {
	return &sender{link: link, limit: limit, wake: queue.NewBell(), taken: queue.NewBell(), done: make(chan struct{})}
}

func (s *sender) send(m wire.Message) {
	s.mu.Lock()
	full := len(s.frames) > s.limit
	if !s.finished && !full {
		s.frames = tcp.AppendMessage(s.frames, m)
	}
	s.mu.Unlock()
	if full {
		s.finish(nil)
	}
	s.wake.Ring()
}

// sendAcks sends acks in frames of bounded size.
func (s *sender) sendAcks(acks wire.Acks) {
	for len(acks.Replies) > 0 {
		n := wire.FrameFull(acks.Replies)
		s.send(&wire.Acks{First: acks.First, Replies: acks.Replies[:n]})
		acks = wire.Acks{First: acks.First + uint64(n), Replies: acks.Replies[n:]}
	}
}

func (s *sender) isFinished() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.finished
}

// awaitRoom waits until little is queued, and returns false if nothing more can
// be sent. It is the one method that waits for the client.
func (s *sender) awaitRoom() bool {
	for {
		s.mu.Lock()
		queued, finished := len(s.frames), s.finished
		s.mu.Unlock()
		if finished || queued < wire.FrameTarget {
			return !finished
		}
		select {
		case <-s.taken:
		case <-s.done:
		}
	}
}

// finish closes the connection after what is queued and then last, if that is
// not nil, have been written.
func (s *sender) finish(last wire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.finished {
		return
	}
	s.finished = true
	close(s.done)
	if last != nil {
		s.frames, s.farewell = tcp.AppendMessage(s.frames, last), true
	}
	s.linger = time.AfterFunc(lingerTimeout, func() { _ = s.link.Close() })
	s.wake.Ring()
}

// abort closes the connection now, and makes run return.
func (s *sender) abort() {
	s.finish(nil)
	s.linger.Stop()
	_ = s.link.Close()
}

func (s *sender) run() {
	var spare []byte
	for range s.wake {
		s.mu.Lock()
		frames, finished, farewell := s.frames, s.finished, s.farewell
		s.frames = spare
		s.mu.Unlock()
		s.taken.Ring()

		if err := s.link.WriteFrames(frames); err != nil || (finished && !farewell) {
			s.abort()
			return
		}
		if finished {
			return // closing with input unread would reset the connection, and could lose the farewell
		}
		if spare = frames[:0]; cap(spare) > keptBuffer {
			spare = nil
		}
	}
}
