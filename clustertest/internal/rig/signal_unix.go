//go:build unix

package rig

import (
	"os"
	"os/exec"
	"syscall"
)

// isolate gives a child its own process group. An interrupt from the terminal
// then reaches only the parent, and if that dies, a stopped child gets SIGHUP.
func isolate(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	}
	return nil
}

func suspend(p *os.Process, suspended bool) error {
	if suspended {
		return p.Signal(syscall.SIGSTOP)
	}
	return p.Signal(syscall.SIGCONT)
}
