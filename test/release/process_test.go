package release

import (
	"bufio"
	"bytes"
	"io"
	"os/exec"
	"sync"
	"testing"

	"github.com/raftonce/raftonce/internal/harness"
)

// process is one run of the program. It ends with its test at the latest.
type process struct {
	t      *testing.T
	name   string
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	exited chan struct{}
	// These may be read once exited is closed.
	log bytes.Buffer
	err error

	mu      sync.Mutex
	printed int    // how many lines
	last    string // the last of them
}

func (b build) start(t *testing.T, args ...string) *process {
	t.Helper()
	p := &process{t: t, name: b.name + " " + args[0] + " " + args[1], exited: make(chan struct{})}
	p.cmd = exec.CommandContext(t.Context(), b.program(), args...)
	p.cmd.Stderr = &p.log
	stdout, err := p.cmd.StdoutPipe()
	must(t, err)
	p.stdin, err = p.cmd.StdinPipe()
	must(t, err)
	must(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			p.mu.Lock()
			p.printed, p.last = p.printed+1, lines.Text()
			p.mu.Unlock()
		}
		p.err = p.cmd.Wait()
	}()
	t.Cleanup(func() {
		<-p.exited
		if t.Failed() {
			t.Logf("the %s logged:\n%s", p.name, &p.log)
		}
	})
	return p
}

func (p *process) output() (printed int, last string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.printed, p.last
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// awaitLine waits until n lines have been printed, and returns the last.
func (p *process) awaitLine(n int) (last string) {
	p.t.Helper()
	harness.WaitFor(p.t, "a line from the "+p.name, func() bool {
		if p.hasExited() {
			p.t.Fatalf("the %s has exited: %v", p.name, p.err)
		}
		var printed int
		printed, last = p.output()
		return printed >= n
	})
	return last
}

// ask sends a line, and returns the answer.
func (p *process) ask() string {
	p.t.Helper()
	printed, _ := p.output()
	_, err := io.WriteString(p.stdin, "\n")
	must(p.t, err)
	return p.awaitLine(printed + 1)
}

// stop has the process end in good order.
func (p *process) stop() {
	p.t.Helper()
	_ = p.stdin.Close() // if it has exited, err says why
	harness.Receive(p.t, "the end of the "+p.name, p.exited)
	if p.err != nil {
		p.t.Fatalf("the %s has failed: %v", p.name, p.err)
	}
}

func (p *process) kill() {
	p.t.Helper()
	must(p.t, p.cmd.Process.Kill())
	harness.Receive(p.t, "the end of the "+p.name, p.exited)
}
