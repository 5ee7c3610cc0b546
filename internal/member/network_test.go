package member

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"go.uber.org/goleak"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newTransport(dial dialFunc) *network {
	return newNetwork(networkConfig{
		Streams: newStreams("self"), Dial: dial, Unsynced: func() storage.Writes { return storage.Writes{} }, Needs: new(storage.Needs),
		Log: hclog.NewNullLogger(),
	})
}

// endpoint is a transport on a port, with no raft above it.
type endpoint struct {
	*network
	addr string
	stop func()
}

// startEndpoint's result dials whatever target holds, so that a test can restart
// the other side without having to get the same port again.
func startEndpoint(t *testing.T, target *atomic.Value) *endpoint {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	transport := newTransport(func(ctx context.Context, _ raft.Server) (net.Conn, error) {
		addr, up := target.Load().(string)
		if !up {
			return nil, errors.New("nobody is there")
		}
		link, _, err := tcp.Dialer{}.Dial(ctx, addr, nil)
		return link, err
	})
	m := &endpoint{network: transport, addr: listener.Addr().String()}
	port := tcp.Serve(listener, nil, func(link *tcp.Conn, _ []byte) ([]byte, func(), error) {
		return nil, func() { transport.streams.Serve("caller", link) }, nil
	}, slog.New(slog.DiscardHandler))
	m.stop = sync.OnceFunc(func() {
		_ = m.Close()
		port.Close()
	})
	t.Cleanup(m.stop)
	return m
}

func (m *endpoint) askForVote() <-chan error {
	result := make(chan error, 1)
	go func() {
		var answer raft.RequestVoteResponse
		err := m.RequestVote("voter", "voter", &raft.RequestVoteRequest{Term: 2}, &answer)
		if err == nil && !answer.Granted {
			err = errors.New("not granted")
		}
		result <- err
	}()
	return result
}

func TestVoteReachesAMemberThatHasRestartedBehindAPoolOfDeadConnections(t *testing.T) {
	var target atomic.Value
	candidate := startEndpoint(t, &target)
	for _, atOnce := range []int{pooled, 1} {
		voter := startEndpoint(t, new(atomic.Value))
		target.Store(voter.addr)
		var (
			results  []<-chan error
			requests []raft.RPC
		)
		for range atOnce {
			results = append(results, candidate.askForVote())
			requests = append(requests, harness.Receive(t, "a request", voter.Consumer()))
		}
		for i, request := range requests {
			request.Respond(&raft.RequestVoteResponse{Granted: true}, nil)
			if err := harness.Receive(t, "an answer", results[i]); err != nil {
				t.Fatal(err)
			}
		}
		voter.stop()
	}
}

func TestCloseEndsACallThatIsNeverAnswered(t *testing.T) {
	var target atomic.Value
	candidate, voter := startEndpoint(t, &target), startEndpoint(t, new(atomic.Value))
	target.Store(voter.addr)
	result := candidate.askForVote()
	harness.Receive(t, "a request", voter.Consumer())

	candidate.stop()
	var timeout net.Error
	if err := harness.Receive(t, "an answer", result); err == nil || (errors.As(err, &timeout) && timeout.Timeout()) {
		t.Fatalf("the call gave %v; want it broken off", err)
	}
}

func TestNodeThatDoesNotLeadGivesUpOnAMemberThatIsDown(t *testing.T) {
	var dials atomic.Int32
	deposed := newTransport(func(context.Context, raft.Server) (net.Conn, error) {
		dials.Add(1)
		return nil, errors.New("nobody is there")
	})
	defer func() { _ = deposed.Close() }()

	err := deposed.AppendEntries("b", "b", &raft.AppendEntriesRequest{PrevLogEntry: 1}, new(raft.AppendEntriesResponse))
	if !errors.Is(err, errUnreachable) || dials.Load() != 1 {
		t.Fatalf("got %v after %d dials; want one", err, dials.Load())
	}
}

func TestRequestThatTimesOutIsNotSentAgain(t *testing.T) {
	for name, send := range map[string]func(*network) error{
		"TimeoutNow": func(tr *network) error { return tr.Nominate("a", raft.Server{ID: "b", Address: "b"}) },
		"RequestVote": func(tr *network) error {
			return tr.RequestVote("b", "b", new(raft.RequestVoteRequest), new(raft.RequestVoteResponse))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			dials := 0
			transport := newTransport(func(context.Context, raft.Server) (net.Conn, error) {
				dials++
				near, far := net.Pipe()
				go func() { _, _ = io.Copy(io.Discard, far) }()
				return tcp.NewConn(near), nil
			})
			defer func() { _ = transport.Close() }()
			if err := send(transport); !errors.Is(err, errSilent) || dials != 1 {
				t.Errorf("a %s was sent %d times, with the error %v", name, dials, err)
			}
		})
	}
}

func TestRefusalIsNotSentAgain(t *testing.T) {
	candidate, voter := pair(t)
	result := candidate.askForVote()
	request := harness.Receive(t, "a request", voter.Consumer())
	request.Respond(nil, errors.New("no"))
	select {
	case err := <-result:
		if err == nil {
			t.Fatal("the refusal was lost")
		}
	case <-voter.Consumer():
		t.Fatal("it was sent again")
	}
}

func TestLineToAMemberThatHasLeftIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		voter := newTransport(nil)
		candidate := &endpoint{network: newTransport(func(context.Context, raft.Server) (net.Conn, error) {
			near, far := net.Pipe()
			go voter.streams.Serve("caller", tcp.NewConn(far))
			return tcp.NewConn(near), nil
		})}
		defer func() { _, _ = voter.Close(), candidate.Close() }()
		result := candidate.askForVote()
		request := <-voter.Consumer()
		request.Respond(&raft.RequestVoteResponse{Granted: true}, nil)
		if err := <-result; err != nil {
			t.Fatal(err)
		}
		time.Sleep(3 * idleTimeout)
		if candidate.pool.take(raft.Server{ID: "voter", Address: "voter"}) != nil {
			t.Error("the line is still in the pool")
		}
	})
}
