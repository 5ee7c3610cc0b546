// Package child runs parts of an example in processes of their own, so that the
// example can kill them for real. A child is the same program again. It takes
// orders on its standard input, and answers each on its standard output.
package child

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

const killTimeout = time.Minute

// Process is a child as its parent sees it. O is an order, and A an answer.
type Process[O, A any] struct {
	name    string
	cmd     *exec.Cmd
	orders  *json.Encoder
	answers chan A
	exited  chan struct{}
	log     bytes.Buffer // read only after exited is closed
}

// Start runs this same program with args. name stands for the child in errors.
func Start[O, A any](name string, args ...string) (*Process[O, A], error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p := &Process[O, A]{name: name, cmd: exec.Command(self, args...), answers: make(chan A, 1), exited: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), markEnv+"=1")
	p.cmd.Stderr = &p.log
	stdin, err := p.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	p.orders = json.NewEncoder(stdin)
	go func() {
		defer close(p.exited)
		for in := json.NewDecoder(stdout); ; {
			var a A
			if in.Decode(&a) != nil {
				break
			}
			p.answers <- a
		}
		_ = p.cmd.Wait() // ProcessState has the outcome
	}()
	return p, nil
}

// Ask gives an order and waits for the answer. After an error it must not be called again.
func (p *Process[O, A]) Ask(ctx context.Context, order O) (none A, _ error) {
	_ = p.orders.Encode(order) // fails only if the process is gone, which exited tells better
	select {
	case a := <-p.answers:
		return a, nil
	case <-p.exited:
		return none, fmt.Errorf("%s stopped by itself (%v)", p.name, p.cmd.ProcessState)
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// Pid is the system's number for the process.
func (p *Process[O, A]) Pid() int { return p.cmd.Process.Pid }

// Exited reports whether the process is gone.
func (p *Process[O, A]) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Kill sends SIGKILL, or its like on Windows, and waits until the process is gone.
func (p *Process[O, A]) Kill() error {
	_ = p.cmd.Process.Kill() // it may be gone already
	select {
	case <-p.exited:
		return nil
	case <-time.After(killTimeout):
		return fmt.Errorf("%s (process %d) is still there %v after SIGKILL", p.name, p.cmd.Process.Pid, killTimeout)
	}
}

// LogTail returns the end of the child's standard error, once Kill has succeeded.
// That of a crash is returned whole, because a panic's first line matters most.
func (p *Process[O, A]) LogTail() string {
	const keep = 10
	log := strings.TrimSpace(p.log.String())
	if p.cmd.ProcessState.ExitCode() > 1 {
		return log
	}
	lines := strings.Split(log, "\n")
	return strings.Join(lines[max(0, len(lines)-keep):], "\n")
}
