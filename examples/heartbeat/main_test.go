package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce/examples/internal/child"
)

// mainEnv makes the test binary act as the example, so that the nodes are
// built like the test: with the race detector, if that is on.
const mainEnv = "RAFTONCE_HEARTBEAT_MAIN"

const testPatience = 4 * time.Minute

func TestMain(m *testing.M) {
	if os.Getenv(mainEnv) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// A program is the example, running with a temporary directory of its own.
type program struct {
	t      *testing.T
	cmd    *exec.Cmd
	tmp    string
	stdout *bufio.Scanner
	lines  []string // of stdout, read so far
	stderr bytes.Buffer
}

func launch(t *testing.T, args ...string) *program {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), testPatience)
	p := &program{t: t, cmd: exec.CommandContext(ctx, self, args...), tmp: t.TempDir()}
	p.cmd.Dir = p.tmp
	p.cmd.Env = append(os.Environ(), mainEnv+"=1", "TMPDIR="+p.tmp, "TMP="+p.tmp, "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	p.cmd.Stderr = &p.stderr
	stdout, err := p.cmd.StdoutPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	t.Cleanup(func() {
		cancel()
		_ = p.cmd.Wait() // most tests have waited already
		if t.Failed() {
			t.Logf("heartbeat %s\n%s\n%s", strings.Join(args, " "), strings.Join(p.lines, "\n"), &p.stderr)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	p.stdout = bufio.NewScanner(stdout)
	return p
}

// await reads up to a line that matches pattern, and returns the submatches.
func (p *program) await(pattern string) []string {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	for p.stdout.Scan() {
		p.lines = append(p.lines, p.stdout.Text())
		if match := re.FindStringSubmatch(p.stdout.Text()); match != nil {
			return match
		}
	}
	p.t.Fatalf("no line matches %q", pattern)
	return nil
}

func (p *program) wantExit(status int) {
	p.t.Helper()
	for p.stdout.Scan() {
		p.lines = append(p.lines, p.stdout.Text())
	}
	err := p.cmd.Wait()
	if got := p.cmd.ProcessState.ExitCode(); got != status {
		p.t.Fatalf("exit status %d (%v), want %d", got, err, status)
	}
}

func (p *program) summary() (s summary) {
	p.t.Helper()
	if len(p.lines) == 0 || p.stderr.Len() > 0 {
		p.t.Fatal("the run did not end with a summary")
	}
	var replicas string
	_, err := fmt.Sscanf(p.lines[len(p.lines)-1], "beats=%d acks=%d kills=%d duplicates=%d gaps=%d lost=%d replicas=%s",
		&s.beats, &s.acks, &s.kills, &s.duplicates, &s.gaps, &s.lost, &replicas)
	if err != nil {
		p.t.Fatalf("the last line is no summary: %v", err)
	}
	s.differ = replicas != "identical"
	return s
}

func (p *program) awaitAddrs() []string {
	p.t.Helper()
	return strings.Split(p.await(`started 3 nodes .* at (\S+)$`)[1], ",")
}

// leftovers reports a file that remains, or a node that still holds its port.
func (p *program) leftovers(addrs []string) error {
	files, err := os.ReadDir(p.tmp)
	if err != nil {
		return err
	}
	if len(files) > 0 {
		return fmt.Errorf("%s was left behind", fs.FormatDirEntry(files[0]))
	}
	for _, addr := range addrs {
		l, err := net.Listen("tcp", addr)
		if err == nil {
			err = l.Close()
		}
		if err != nil {
			return errors.Join(errors.New("a node was left behind"), err)
		}
	}
	return nil
}

func TestNoAckComesTwiceAfterTwoFailovers(t *testing.T) {
	p := launch(t)
	addrs := p.awaitAddrs()
	for range 2 {
		p.await(`kill -9, with [1-9]\d* beats in flight`)
		p.await(`restored the snapshot of entry [1-9]`)
	}
	acked := p.await(`the client had (\d+) beats acked`)[1]
	p.wantExit(0)

	s := p.summary()
	if s.faulty() || s.kills != 2 || s.beats < 1000 || s.acks != 3*s.beats || strconv.FormatUint(s.beats, 10) != acked {
		t.Errorf("got %v; want 2 kills, no fault, the %s acked beats (1000 or more) and 3 acks for each", s, acked)
	}
	if err := p.leftovers(addrs); err != nil {
		t.Error(err)
	}
}

func TestBareRaftCountsFaults(t *testing.T) {
	p := launch(t, "-naive")
	addrs := p.awaitAddrs()
	p.wantExit(1)

	if s := p.summary(); s.duplicates+s.gaps+s.lost == 0 || s.kills != 2 || s.beats < 1000 {
		t.Errorf("got %v; want 2 kills, 1000 beats or more, and faults", s)
	}
	if err := p.leftovers(addrs); err != nil {
		t.Error(err)
	}
}

func TestCtrlCLeavesNothingBehind(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("one process cannot interrupt another on Windows")
	}
	p := launch(t, "-kills", "1000")
	addrs := p.awaitAddrs()
	p.await("kill -9")
	if err := p.cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	p.wantExit(1)

	if got := p.stderr.String(); got != "heartbeat: interrupted\n" {
		t.Errorf("standard error is %q", got)
	}
	if err := p.leftovers(addrs); err != nil {
		t.Error(err)
	}
}

func TestNodesCleanUpWhenTheParentIsKilled(t *testing.T) {
	p := launch(t, "-kills", "1000")
	addrs := p.awaitAddrs()
	p.await("kill -9") // node 0 is down, so the others must remove its files
	if err := p.cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}

	// The orphans are not this process's children, so there is no exit to wait for.
	tick, deadline := time.Tick(20*time.Millisecond), time.After(testPatience)
	for err := p.leftovers(addrs); err != nil; err = p.leftovers(addrs) {
		select {
		case <-tick:
		case <-deadline:
			t.Fatal(err)
		}
	}
}

func TestNodesAndClientsRunByHand(t *testing.T) {
	addrs, err := child.FreeAddrs(nodeCount)
	if err != nil {
		t.Fatal(err)
	}
	var nodes []*program
	for id := range nodeCount {
		nodes = append(nodes, launch(t, "node", "-id", strconv.Itoa(id), "-addrs", strings.Join(addrs, ",")))
	}
	// A second client counts from 1 again, and its beats are no duplicates.
	for range 2 {
		client := launch(t, "client", "-beats", "500", "-addrs", strings.Join(addrs, ","))
		client.await("^acked=500 in-flight=0 ")
		client.wantExit(0)
	}
	for _, n := range nodes {
		n.await(" beats=1000 acks=3000 duplicates=0 gaps=0 ")
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-kills -1":                 "-kills must be 0 or more",
		"-kills many":               `invalid value "many" for flag -kills`,
		"-kill 3":                   "not defined: -kill",
		"nod":                       `unexpected argument "nod"`,
		"node":                      "-id must be 0, 1 or 2",
		"node -id 3":                "-id must be 0, 1 or 2",
		"node -addrs 127.0.0.1:1":   "want 3 addresses",
		"node -addrs a,b,c":         `"a" is not host:port`,
		"node -addrs a:1,a:1,a:2":   `"a:1" is given twice`,
		"node -addrs a:1,a:2,a:1e9": `the port of "a:1e9"`,
		"client -timeout 0s":        "-timeout must be above 0",
	} {
		t.Run(args, func(t *testing.T) {
			p := launch(t, strings.Fields(args)...)
			p.wantExit(2)
			if !strings.Contains(p.stderr.String(), want) {
				t.Errorf("standard error lacks %q", want)
			}
		})
	}
}
