package main

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

// A stream numbers one client's beats, and lets others watch how far it has got.
type stream struct {
	client uint32

	mu       sync.Mutex
	limit    uint64 // the number of the last beat
	progress progress
}

type progress struct {
	sent    uint64
	acked   uint64 // beats are acked in order, so these are 1 through acked
	lastAck time.Time
	pause   time.Duration // the longest time between two acks since resetPause
}

// newStream returns a stream of limit beats, or an endless one if limit is 0.
func newStream(limit uint64) *stream {
	if limit == 0 {
		limit = math.MaxUint64
	}
	return &stream{client: rand.Uint32(), limit: limit, progress: progress{lastAck: time.Now()}}
}

// take returns the next n beats, or as many as are left.
func (s *stream) take(n int) (beats [][]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(beats) < n && s.progress.sent < s.limit {
		s.progress.sent++
		beats = append(beats, message{typeBeat, s.client, s.progress.sent}.encode())
	}
	return beats
}

// ack records that the cluster has confirmed the n oldest beats in flight.
func (s *stream) ack(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.progress.acked += uint64(n)
	s.progress.pause = max(s.progress.pause, now.Sub(s.progress.lastAck))
	s.progress.lastAck = now
}

// end makes the last beat taken the last of the stream.
func (s *stream) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit = s.progress.sent
}

func (s *stream) resetPause() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progress.pause = 0
}

func (s *stream) look() progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.progress
}
