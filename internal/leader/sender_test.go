package leader

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// startSender returns a running sender, and the client's end of its connection,
// which buffers nothing.
func startSender(t *testing.T, limit int) (*sender, *tcp.Conn) {
	ours, theirs := net.Pipe()
	s := newSender(tcp.NewConn(ours), limit)
	go s.run()
	t.Cleanup(s.abort)
	return s, tcp.NewConn(theirs)
}

func TestClientThatDoesNotReadCostsBoundedMemoryAndLosesItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, replyBytes = 10_000, 100
		s, client := startSender(t, limit)
		s.send(new(wire.Pong))
		synctest.Wait()
		for number := range uint64(1000) {
			s.sendAcks(wire.Acks{First: number + 1, Replies: [][]byte{make([]byte, replyBytes)}})
		}
		if held := len(s.frames); held > limit+2*replyBytes {
			t.Errorf("the sender holds %d bytes, and its limit is %d", held, limit)
		}

		time.Sleep(2 * lingerTimeout) // on the bubble's clock
		if _, err := client.ReadMessage(wire.MaxFrame); !errors.Is(err, io.EOF) {
			t.Errorf("reading gave %v; want the connection closed", err)
		}
	})
}

func TestLargeAcksArriveInBoundedFramesBeforeTheFarewell(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, client := startSender(t, 1<<30)
		sent := wire.Acks{First: 1<<32 - 5}
		for i := range 10 {
			sent.Replies = append(sent.Replies, bytes.Repeat([]byte{byte(i)}, wire.FrameTarget/3))
		}
		s.sendAcks(sent)
		s.finish(&wire.Ended{Reason: wire.Closed})

		for got := 0; ; {
			m, err := client.ReadMessage(2 * wire.FrameTarget)
			if err != nil {
				t.Fatal(err)
			}
			acks, ok := m.(*wire.Acks)
			if !ok {
				if _, ended := m.(*wire.Ended); !ended || got != len(sent.Replies) {
					t.Fatalf("got %T after %d acks", m, got)
				}
				return
			}
			for i, reply := range acks.Replies {
				if number := acks.First + uint64(i); number != sent.First+uint64(got) || !bytes.Equal(reply, sent.Replies[got]) {
					t.Fatalf("ack %d came as number %d, or with another's bytes", got, number)
				}
				got++
			}
		}
	})
}
