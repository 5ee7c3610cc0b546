package main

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

// A process is one life of a node, as the parent sees it.
type process struct {
	id      int
	cmd     *exec.Cmd
	orders  *json.Encoder
	answers chan answer
	exited  chan struct{}
	log     bytes.Buffer // read only after exited is closed
}

// startProcess runs this same program with args.
func startProcess(id int, args []string) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p := &process{id: id, cmd: exec.Command(self, args...), answers: make(chan answer, 1), exited: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), childEnv+"=1")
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
		return nil, fmt.Errorf("start node %d: %w", id, err)
	}
	p.orders = json.NewEncoder(stdin)
	go func() {
		defer close(p.exited)
		for in := json.NewDecoder(stdout); ; {
			var a answer
			if in.Decode(&a) != nil {
				break
			}
			p.answers <- a
		}
		_ = p.cmd.Wait() // ProcessState has the outcome
	}()
	return p, nil
}

// ask gives an order and waits for the answer. After an error it must not be called again.
func (p *process) ask(ctx context.Context, o order) (answer, error) {
	_ = p.orders.Encode(o) // fails only if the process is gone, which exited tells better
	select {
	case a := <-p.answers:
		return a, nil
	case <-p.exited:
		return answer{}, fmt.Errorf("node %d stopped by itself (%v)", p.id, p.cmd.ProcessState)
	case <-ctx.Done():
		return answer{}, context.Cause(ctx)
	}
}

// kill sends SIGKILL, or its like on Windows, and waits until the process is gone.
func (p *process) kill() error {
	_ = p.cmd.Process.Kill() // it may be gone already
	select {
	case <-p.exited:
		return nil
	case <-time.After(patience):
		return fmt.Errorf("node %d (process %d) is still there %v after SIGKILL", p.id, p.cmd.Process.Pid, patience)
	}
}

// logTail returns the end of the log of a process that has exited. That of a
// crash is returned whole, because a panic's first line matters most.
func (p *process) logTail() string {
	const keep = 10
	log := strings.TrimSpace(p.log.String())
	if p.cmd.ProcessState.ExitCode() > 1 {
		return log
	}
	lines := strings.Split(log, "\n")
	return strings.Join(lines[max(0, len(lines)-keep):], "\n")
}
