// Package child runs this program again, as a process that answers calls.
package child

import (
	"context"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/raftonce/raftonce/bench/internal/await"
)

// marker is in the environment of every child.
const marker = "RAFTONCE_BENCH_CHILD"

// Process is a child. Whoever starts one must kill it.
type Process struct {
	cmd   *exec.Cmd
	calls *rpc.Client
	kill  sync.Once
}

// Start starts a child, which must call [ServeIfChild].
func Start() (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return StartBuild(self)
}

// StartBuild is [Start], for a build of this program that may be of another commit.
func StartBuild(program string) (_ *Process, err error) {
	cmd := exec.Command(program)
	cmd.Env = append(os.Environ(), marker+"=1")
	cmd.Stderr = os.Stderr
	// In a group of its own a child does not hear Ctrl-C, so the parent can
	// clean up in order; and a frozen one is hung up on if the parent dies.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var link pipes
	if link.WriteCloser, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if link.Reader, err = cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &Process{cmd: cmd, calls: rpc.NewClient(link)}, nil
}

// Call runs a method in the child, and waits for it until ctx ends.
func Call[Reply, Request any](ctx context.Context, p *Process, method string, request Request) (Reply, error) {
	var reply, none Reply
	var err error
	select {
	case call := <-p.calls.Go(method, request, &reply, nil).Done:
		err = call.Error
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		return none, fmt.Errorf("%s: %w", method, err)
	}
	return reply, nil
}

// Ask is [Call], for a method that should not take long.
func Ask[Reply, Request any](ctx context.Context, p *Process, method string, request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, await.Patience)
	defer cancel()
	return Call[Reply](ctx, p, method, request)
}

// Freeze sends SIGSTOP, and returns once the child has stopped.
func (p *Process) Freeze(ctx context.Context) error {
	if err := p.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return await.Until(ctx, "a process to stop", func() error {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(p.cmd.Process.Pid, &status, syscall.WUNTRACED|syscall.WNOHANG, nil)
		if err == nil && !status.Stopped() {
			return errors.New("it is still running")
		}
		return err
	})
}

// Kill sends SIGKILL, and returns once the child has gone. It may be repeated.
func (p *Process) Kill() {
	p.kill.Do(func() {
		// Each of these can fail only by saying that the child is dead.
		_ = p.cmd.Process.Kill()
		_ = await.Call(context.Background(), "a process to die", p.cmd.Wait)
		_ = p.calls.Close()
	})
}
