package transport

import (
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// How long a snapshot may pause on its way. It is the least, unless the last one that
// arrived whole had longer pauses.
const (
	leastPause = 10 * time.Second
	mostPause  = time.Hour
)

var errSilent = errors.New("raftonce: the snapshot has stopped arriving")

// pauses learns how long snapshots pause on their way here.
type pauses struct {
	allowed atomic.Int64 // as a time.Duration
}

// detach returns a request whose Reader fails when the snapshot pauses for too long, and
// which may be answered without being read.
//
// Raft reads a snapshot in its main loop, and its transport sets no deadline there. A leader
// that froze halfway would make its follower deaf to all others.
func (p *pauses) detach(rpc raft.RPC, size int64, closed <-chan struct{}) raft.RPC {
	reader, writer := io.Pipe()
	answers, drained := make(chan raft.RPCResponse, 1), make(chan struct{})
	source := &stream{from: rpc.Reader, patience: max(leastPause, time.Duration(p.allowed.Load())), giveUp: func() { writer.CloseWithError(errSilent) }}

	// Only the inner transport can end a Read, by closing its connection, so Close waits for neither of these.
	go func() {
		defer close(drained)
		_, err := io.Copy(writer, source)
		writer.CloseWithError(err)
		_, _ = io.Copy(io.Discard, source) // or the rest would be read as the next request
		if source.read == size {
			p.allowed.Store(int64(min(2*source.longest, mostPause)))
		}
	}()
	go func() {
		answer := raft.RPCResponse{Error: raft.ErrTransportShutdown}
		select {
		case answer = <-answers:
		case <-closed:
		}
		_ = reader.Close()
		<-drained
		rpc.Respond(answer.Response, answer.Error)
	}()
	return raft.RPC{Command: rpc.Command, Reader: reader, RespChan: answers}
}

// stream times the pauses of a snapshot.
type stream struct {
	from     io.Reader
	patience time.Duration
	giveUp   func()

	read    int64
	longest time.Duration
}

func (s *stream) Read(p []byte) (int, error) {
	start := time.Now()
	defer time.AfterFunc(s.patience, s.giveUp).Stop()
	n, err := s.from.Read(p)
	s.read, s.longest = s.read+int64(n), max(s.longest, time.Since(start))
	return n, err
}
