package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
)

// nodeEnv makes the test binary a node, of the nodeSpec that it holds.
const nodeEnv = "RAFTONCE_TEST_NODE"

// patience bounds every wait. Only a test that fails comes near it.
const patience = time.Minute

type nodeSpec struct {
	ID, Dir string
	Peers   map[string]string
	Version uint64
	LinkTo  string // the receiver of the lane "out", if any
}

func TestMain(m *testing.M) {
	if spec := os.Getenv(nodeEnv); spec != "" {
		fmt.Fprintln(os.Stderr, serve(spec))
		return
	}
	for _, name := range []string{"ADDR", "TLS_CA", "TLS_CERT", "TLS_KEY"} {
		_ = os.Unsetenv("RAFTONCE_" + name) // they could name a real cluster
	}
	m.Run()
}

// serve runs a node until it stops, or its standard input closes.
func serve(encoded string) error {
	var spec nodeSpec
	if err := json.Unmarshal([]byte(encoded), &spec); err != nil {
		return err
	}
	node, err := raftonce.Start(spec.config())
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		_ = node.Close()
	}()
	<-node.Done()
	return node.Err()
}

func (spec nodeSpec) config() raftonce.Config {
	links := map[string]raftonce.ClientConfig{}
	if spec.LinkTo != "" {
		links["out"] = raftonce.ClientConfig{Addrs: []string{spec.LinkTo}, Name: "sender"}
	}
	return raftonce.Config{
		Links: links,
		Check: func(cmd []byte) error {
			if string(cmd) == "unwelcome" {
				return errors.New(hostile)
			}
			return nil
		},
		ID: spec.ID, Addr: spec.Peers[spec.ID], Dir: spec.Dir, Peers: spec.Peers,
		Service: &counter{spec: spec}, ServiceVersion: spec.Version, SessionTTL: 10 * patience,
		Effects: func(_ context.Context, e raftonce.Effect) error {
			if bytes.Contains(e.Body, []byte("hangs")) {
				select {}
			}
			if bytes.Contains(e.Body, []byte("stuck")) {
				return errors.New("it always fails: " + string(e.Body))
			}
			return nil
		},
		TuneRaft: func(c *raft.Config) {
			c.HeartbeatTimeout, c.ElectionTimeout = 500*time.Millisecond, 500*time.Millisecond
		},
	}
}

// counter replies with the number of commands so far, but for those that set off
// one of the runbook's failures.
type counter struct {
	spec nodeSpec
	n    int
}

func (s *counter) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	s.n++
	switch text := string(cmd); {
	case text == "poison" && s.spec.Version == 0:
		panic("poisoned")
	case text == "version":
		return fmt.Append(nil, c.Version()), nil
	case text == "hang "+s.spec.ID:
		select {}
	case text == "diverge":
		return []byte(s.spec.ID), nil
	case strings.HasPrefix(text, "effect"):
		c.Effect(cmd)
	case strings.Contains(text, ">"):
		lane, body, _ := strings.Cut(text, ">")
		if err := c.EffectOn(lane, []byte(body)); err != nil {
			return nil, err
		}
	}
	return fmt.Append(nil, s.n), nil
}

func (s *counter) Snapshot() (io.WriterTo, error) { return strings.NewReader(fmt.Sprint(s.n)), nil }

func (s *counter) Restore(r io.Reader) error {
	_, err := fmt.Fscan(r, &s.n)
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// result is how a run of the tool ended.
type result struct {
	code           int
	stdout, stderr string
}

func invoke(t *testing.T, stdin string, args ...string) result {
	var stdout, stderr bytes.Buffer
	code := run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	return result{code, stdout.String(), stderr.String()}
}

// want checks the exit code, and that the output has each of mentions.
func (r result) want(t *testing.T, code int, mentions ...string) result {
	t.Helper()
	for _, mention := range append(mentions, "") {
		if r.code != code || !strings.Contains(r.stdout+r.stderr, mention) {
			t.Fatalf("want the exit code %d and %q; got %d and\n%s%s", code, mention, r.code, r.stdout, r.stderr)
		}
	}
	if strings.ContainsAny(r.stdout+r.stderr, "\x1b\u009b\u202e") {
		t.Fatalf("the output would steer a terminal: %q", r.stdout+r.stderr)
	}
	return r
}

func decode[T any](t *testing.T, r result) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &v); err != nil {
		t.Fatalf("%v in %+v", err, r)
	}
	return v
}

// await polls until try returns nil.
func await(t *testing.T, try func() error) {
	t.Helper()
	poll := time.NewTicker(25 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(patience); ; <-poll.C {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("gave up: %v", err)
		}
	}
}
