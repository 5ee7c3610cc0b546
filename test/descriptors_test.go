//go:build unix

package test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

const (
	fewFiles      = 256
	fewFilesChild = "RAFTONCE_TEST_FEW_FILES" // is in the environment of the child
)

// serveWithFewFiles is the child. It runs two nodes until its parent closes its input.
func serveWithFewFiles(t *testing.T) {
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: fewFiles, Max: fewFiles}))
	cfg := func() raftonce.Config { return raftonce.Config{Service: newList(), SessionTTL: 10 * patience} }
	first, second := startAlone(t, cfg()), startAlone(t, cfg())
	_, limit := tcp.Clients()
	fmt.Println(first.Addr(), second.Addr(), limit)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// startWithFewFiles runs this test again as the child, and returns its nodes'
// addresses and the number of clients that they take together.
func startWithFewFiles(t *testing.T) (addrs [2]string, limit int) {
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env, child.Stderr = append(os.Environ(), fewFilesChild+"=1"), os.Stderr
	input, err := child.StdinPipe()
	must(t, err)
	pipe, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	output := bufio.NewReader(pipe)
	t.Cleanup(func() {
		_ = input.Close()
		rest, _ := io.ReadAll(output)
		if err := child.Wait(); err != nil {
			t.Errorf("the child failed: %v\n%s", err, rest)
		}
	})
	_, err = fmt.Fscanln(output, &addrs[0], &addrs[1], &limit)
	must(t, err)
	return addrs, limit
}

func TestNodesWithFewFilesRefuseClientsAndKeepRoomForTheRest(t *testing.T) {
	if os.Getenv(fewFilesChild) != "" {
		serveWithFewFiles(t)
		return
	}
	t.Parallel()
	addrs, limit := startWithFewFiles(t)

	// One client has a session, and loses its connection until the nodes are full.
	var (
		dials atomic.Int32
		first net.Conn
		full  = make(chan struct{})
	)
	waiting := dialWith(t, raftonce.ClientConfig{Addrs: addrs[:1], Dial: func(ctx context.Context, addr string) (conn net.Conn, err error) {
		if dials.Add(1) > 1 && !isClosed(full) {
			return nil, errors.New("the network is down")
		}
		if conn, err = new(net.Dialer).DialContext(ctx, "tcp", addr); !isClosed(full) {
			first = conn
		}
		return conn, err
	}})
	must(t, first.Close())

	var crowd []*rawClient
	harness.WaitFor(t, "the nodes to fill", func() bool {
		link, err := greetAs(t, nil, addrs[len(crowd)%2], wire.Hello{Purpose: wire.ForClient})
		if !errors.As(err, new(*tcp.RefusedError)) { // the lost connection may still count
			must(t, err)
			raw := &rawClient{t: t, link: link}
			raw.send(&wire.Open{ID: uuid.New()})
			as[*wire.Welcome](t, raw.next())
			crowd = append(crowd, raw.ping())
		}
		return len(crowd) == limit
	})
	close(full)
	wantDialRefused(t, raftonce.ClientConfig{Addrs: addrs[1:]}, "limit on open files")
	pending, before := accept(t, waiting, "waits"), dials.Load()
	harness.WaitFor(t, "the client to be refused again and again", func() bool { return dials.Load() > before+2 })
	if isClosed(pending.Done()) {
		t.Fatal("a client got in past the limit, or gave up")
	}

	for range 2 * fewFiles {
		connectStranger(t, addrs[0])
	}
	for _, addr := range addrs {
		operator := &admin.Client{Addrs: []string{addr}}
		_, err := operator.Snapshot(bounded(t))
		must(t, err)
		report, err := operator.Survey(bounded(t))
		must(t, err)
		if want := fmt.Sprintf("full: clients, at %d of %d; raise the process's limit on open files", limit, limit); !slices.Equal(report.Problems, []string{want}) {
			t.Errorf("status lists the problems %q; want %q", report.Problems, want)
		}
		_, err = greetAs(t, nil, addr, wire.Hello{Purpose: wire.ForPeer})
		must(t, err)
	}
	for _, raw := range crowd {
		raw.ping()
	}

	must(t, crowd[1].link.Close())
	wantReply(t, pending, "1")
}
