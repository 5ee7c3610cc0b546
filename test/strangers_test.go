package test

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

func connectStranger(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := net.DialTimeout("tcp", addr, patience)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func wantShownOut(t *testing.T, who string, conn net.Conn) {
	t.Helper()
	must(t, conn.SetReadDeadline(time.Now().Add(patience)))
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the node has not closed the connection of %s", who)
	}
}

func claim(size uint32) []byte { return binary.BigEndian.AppendUint32(nil, size) }

func TestStrangersAreShownOutAtEveryStageAndClientsGoOn(t *testing.T) {
	t.Parallel()
	node := startAlone(t, raftonce.Config{Service: newList()})
	client := dial(t, node.Addr())
	strangers := map[string]net.Conn{}
	for stage, reach := range map[string]func() net.Conn{
		"at once":           func() net.Conn { return connectStranger(t, node.Addr()) },
		"after a handshake": func() net.Conn { return rawConnect(t, node.Addr()).link },
		"after a welcome":   func() net.Conn { return rawOpen(t, node.Addr()).link },
		"as a peer": func() net.Conn {
			link, _, err := tcp.Dialer{}.Dial(bounded(t), node.Addr(), wire.Hello{Purpose: wire.ForPeer}.Encode())
			must(t, err)
			t.Cleanup(func() { _ = link.Close() })
			return link
		},
	} {
		for what, says := range map[string]string{
			"silence":           "",
			"HTTP":              "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
			"half a frame":      string(claim(10)) + "half",
			"half a greeting":   "RONC\x01" + string(claim(10)) + "half",
			"a huge length":     string(claim(1<<32 - 1)),
			"a huge greeting":   "RONC\x01" + string(claim(1<<32-1)),
			"the start of TLS ": "\x16\x03\x01",
		} {
			conn := reach()
			_, err := io.WriteString(conn, says)
			must(t, err)
			strangers[what+" "+stage] = conn
		}
	}
	submit(t, client, "among strangers", "1")
	for who, conn := range strangers {
		wantShownOut(t, who, conn)
	}
	submit(t, client, "after them", "2")
}

func TestThousandsOfIdleStrangersLockNoClientOut(t *testing.T) {
	t.Parallel()
	const each = 1100 // more than a port keeps
	node := startAlone(t, raftonce.Config{Service: newList()})
	early := dial(t, node.Addr())
	var strangers []net.Conn
	for range each {
		strangers = append(strangers, connectStranger(t, node.Addr()), rawConnect(t, node.Addr()).link)
	}
	submit(t, early, "from before them", "1")
	submit(t, dial(t, node.Addr()), "from among them", "2")
	for _, conn := range strangers {
		wantShownOut(t, "an idle stranger", conn)
	}
}

// It is not parallel, because it counts what the whole process allocates.
func TestClaimedLengthCostsNothingUntilBytesBackIt(t *testing.T) {
	const strangers, allowed = 50, 32 << 10
	node := startAlone(t, raftonce.Config{Service: newList()})
	var links []*rawClient
	for range strangers {
		links = append(links, rawOpen(t, node.Addr()).ping())
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, raw := range links {
		must(t, raw.link.WriteFrames(append(claim(wire.MaxFrame), "a start"...)))
		must(t, raw.link.Conn.(*net.TCPConn).CloseWrite())
		raw.wantHangUp()
	}
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / strangers; each > allowed {
		t.Fatalf("each stranger cost %d bytes; want at most %d", each, allowed)
	}
}

func TestAddressesWorkAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	listener := listen(t)
	_, port, err := net.SplitHostPort(listener.Addr().String())
	must(t, err)
	node := startAlone(t, raftonce.Config{
		ID: "a", Listener: listener, Peers: map[string]string{"a": " LocalHost:" + port + ", "}, Service: newList(),
	})
	if want := "localhost:" + port; node.Addr() != want {
		t.Errorf("the node's address is %q; want %q", node.Addr(), want)
	}
	for _, typed := range []string{" 127.0.0.1:P ", "LOCALHOST:P,", "localhost:P, 127.0.0.1 : P", ":P", "[::FFFF:127.0.0.1]:P"} {
		typed = strings.NewReplacer(":P", ":"+port, " P", " "+port).Replace(typed)
		perform(t, dial(t, typed), "from "+typed)
	}
}
