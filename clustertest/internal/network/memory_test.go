package network

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

const latency = time.Millisecond

var out = Link{"a", "b"}

// connected runs story with both ends of a connection in memory, from a to b.
func connected(t *testing.T, story func(t *testing.T, n *Network, near, far net.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		n := New(NewMemory(latency))
		defer n.Close()
		socket, _ := n.Reserve()
		n.Change(func(s *State) { s.Nodes[socket.Addr().String()] = "b" })
		near, dialErr := n.Node("a").Dial(t.Context(), socket.Addr().String())
		far, err := socket.Accept()
		if err = errors.Join(dialErr, err); err != nil {
			t.Fatal(err)
		}
		story(t, n, near, far)
	})
}

// send returns how many of size bytes arrive, how long they take, and what ends them.
func send(near, far net.Conn, size int) (int64, time.Duration, error) {
	start := time.Now()
	go func() {
		_, _ = near.Write(make([]byte, size))
		_ = near.Close()
	}()
	n, err := io.Copy(io.Discard, far)
	return n, time.Since(start), err
}

func TestANarrowLinkCarriesItsRate(t *testing.T) {
	connected(t, func(t *testing.T, n *Network, near, far net.Conn) {
		n.Change(func(s *State) { s.Narrow[out] = 100 << 10 })
		if got, took, err := send(near, far, 1000<<10); got != 1000<<10 || took.Round(time.Second) != 10*time.Second || err != nil {
			t.Errorf("%d bytes came in %v: %v", got, took, err)
		}
	})
}

func TestABrittleLinkBreaksInsideAWrite(t *testing.T) {
	connected(t, func(t *testing.T, n *Network, near, far net.Conn) {
		n.Change(func(s *State) { s.Brittle[out] = true })
		if got, _, err := send(near, far, 16<<20); got == 16<<20 || err != nil {
			t.Errorf("%d bytes came: %v", got, err)
		}
	})
}

func TestACutHoldsBytesPastADeadlineAndLosesNone(t *testing.T) {
	connected(t, func(t *testing.T, n *Network, near, far net.Conn) {
		n.Change(func(s *State) { s.Cut[out] = true })
		_ = far.SetReadDeadline(time.Now().Add(time.Minute))
		if got, took, err := send(near, far, 10); got != 0 || took != time.Minute || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("across the cut, %d bytes came in %v: %v", got, took, err)
		}
		_ = far.SetReadDeadline(time.Time{})
		n.Change(func(s *State) { clear(s.Cut) })
		start := time.Now()
		if got, err := io.ReadAll(far); len(got) != 10 || time.Since(start) < latency || err != nil {
			t.Errorf("after it, %d bytes came in %v: %v", len(got), time.Since(start), err)
		}
	})
}

func TestALifeDoesNotInheritWhatTheLastHadNotAccepted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := New(NewMemory(latency))
		defer n.Close()
		socket, _ := n.Reserve()
		n.Change(func(s *State) { s.Nodes[socket.Addr().String()] = "b" })
		say := func(text string) {
			near, err := n.Node("a").Dial(t.Context(), socket.Addr().String())
			if err == nil {
				_, err = io.WriteString(near, text)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		first, firstErr := n.Node("b").Listen(socket)
		say("old")
		closeErr := first.Close()
		second, secondErr := n.Node("b").Listen(socket)
		say("new")
		far, err := second.Accept()
		if err = errors.Join(firstErr, closeErr, secondErr, err); err != nil {
			t.Fatal(err)
		}
		heard := make([]byte, 3)
		if _, err := io.ReadFull(far, heard); string(heard) != "new" {
			t.Errorf("the second life heard %q: %v", heard, err)
		}
	})
}
