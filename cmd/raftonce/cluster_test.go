package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/admin"
)

// cluster is nodes in processes of their own.
type cluster struct {
	t       *testing.T
	root    string
	peers   map[string]string
	version uint64
	linkTo  string
	nodes   map[string]*process
}

type process struct {
	cmd    *exec.Cmd
	stdin  io.Closer
	exited chan struct{}
	log    bytes.Buffer // read only after exited is closed
}

var takenAddrs sync.Map

// freeAddr picks a port below those that the system hands out by itself, so that
// no passing socket takes it while its node is down.
func freeAddr(t *testing.T) (addr string) {
	await(t, func() error {
		addr = fmt.Sprintf("127.0.0.1:%d", 10000+rand.IntN(22000))
		if _, taken := takenAddrs.LoadOrStore(addr, true); taken {
			return fmt.Errorf("%s is taken", addr)
		}
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			return err
		}
		return listener.Close()
	})
	return addr
}

func startCluster(t *testing.T, ids ...string) *cluster {
	t.Parallel()
	return startAnother(t, "", ids...)
}

// startAnother is for a test that has a cluster already. linkTo is as in nodeSpec.
func startAnother(t *testing.T, linkTo string, ids ...string) *cluster {
	c := &cluster{t: t, linkTo: linkTo, root: t.TempDir(), peers: map[string]string{}, nodes: map[string]*process{}}
	for _, id := range ids {
		c.peers[id] = freeAddr(t)
	}
	c.start(ids...)
	c.awaitHealthy(ids...)
	return c
}

func (c *cluster) dir(id string) string { return filepath.Join(c.root, id) }

func (c *cluster) addrs() string { return strings.Join(slices.Collect(maps.Values(c.peers)), ",") }

func (c *cluster) start(ids ...string) {
	for _, id := range ids {
		spec, err := json.Marshal(nodeSpec{ID: id, Dir: c.dir(id), Peers: c.peers, Version: c.version, LinkTo: c.linkTo})
		must(c.t, err)
		self, err := os.Executable()
		must(c.t, err)
		p := &process{cmd: exec.CommandContext(c.t.Context(), self), exited: make(chan struct{})}
		p.cmd.Env, p.cmd.Stderr = append(os.Environ(), nodeEnv+"="+string(spec), "GORACE=atexit_sleep_ms=0"), &p.log
		p.stdin, err = p.cmd.StdinPipe()
		must(c.t, err)
		must(c.t, p.cmd.Start())
		go func() {
			defer close(p.exited)
			_ = p.cmd.Wait() // its log says more
		}()
		c.t.Cleanup(func() {
			<-p.exited
			if log := p.log.String(); c.t.Failed() || hasRace(log) {
				c.t.Errorf("node %s logged:\n%s", id, log)
			}
		})
		c.nodes[id] = p
	}
}

// awaitExit returns the node's log.
func (c *cluster) awaitExit(id string) string {
	c.t.Helper()
	select {
	case <-c.nodes[id].exited:
	case <-time.After(patience):
		c.t.Fatalf("node %s is still running", id)
	}
	return c.nodes[id].log.String()
}

func (c *cluster) stop(id string) {
	_ = c.nodes[id].stdin.Close() // it may have exited
	c.awaitExit(id)
}

func (c *cluster) kill(ids ...string) {
	for _, id := range ids {
		_ = c.nodes[id].cmd.Process.Kill() // it may have exited
		c.awaitExit(id)
	}
}

func (c *cluster) wipe(ids ...string) {
	c.kill(ids...)
	for _, id := range ids {
		must(c.t, os.RemoveAll(c.dir(id)))
	}
}

func (c *cluster) tool(args ...string) result {
	return invoke(c.t, "", append([]string{"-addr", c.addrs()}, args...)...)
}

// awaitSuccess repeats a command that an election could make fail.
func (c *cluster) awaitSuccess(args ...string) (r result) {
	c.t.Helper()
	await(c.t, func() error {
		if r = c.tool(args...); r.code != 0 {
			return fmt.Errorf("%+v", r)
		}
		return nil
	})
	return r
}

// awaitHealthy returns the leader, once status is content and lists these voters.
func (c *cluster) awaitHealthy(ids ...string) (leader string) {
	c.t.Helper()
	await(c.t, func() error {
		report := decode[admin.Report](c.t, c.awaitSuccess("status", "-json"))
		var voters []string
		for _, member := range report.Members {
			if member.Voter {
				voters = append(voters, member.ID)
			}
		}
		if leader = report.Leader; !slices.Equal(slices.Sorted(slices.Values(voters)), ids) {
			return fmt.Errorf("the voters are %q; want %q", voters, ids)
		}
		return nil
	})
	return leader
}

func (c *cluster) dial(name string) *raftonce.Client {
	c.t.Helper()
	client, err := raftonce.Dial(bounded(c.t), raftonce.ClientConfig{Addrs: []string{c.addrs()}, Name: name, Logger: slog.New(slog.DiscardHandler)})
	must(c.t, err)
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func submit(t *testing.T, client *raftonce.Client, cmd, want string, opts ...raftonce.SubmitOption) {
	t.Helper()
	if reply, err := client.Submit(bounded(t), []byte(cmd), opts...); err != nil || string(reply) != want {
		t.Fatalf("%q got the reply %q and the error %v; want %q", cmd, reply, err, want)
	}
}

func wantEnded(t *testing.T, client *raftonce.Client, mention string) {
	t.Helper()
	if _, err := client.Submit(bounded(t), []byte("late")); err == nil || !strings.Contains(err.Error(), mention) {
		t.Fatalf("got the error %v; want %q", err, mention)
	}
}

// hasRace passes over raft's own race when a follower's address changes: its leader
// rewrites a struct whose ID, which stays the same, it reads with no lock.
func hasRace(log string) bool {
	return slices.ContainsFunc(strings.Split(log, "DATA RACE")[1:], func(report string) bool {
		accesses, _, _ := strings.Cut(report, "Goroutine ")
		return !strings.Contains(accesses, "startStopReplication") || !strings.Contains(accesses, "updateLastAppended")
	})
}
