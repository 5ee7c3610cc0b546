package main

import (
	"net"
	"os"
	"strings"
	"testing"
)

func TestBackupIsNotWrittenToATerminal(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Skip("there is no terminal to be had:", err)
	}
	defer func() { must(t, terminal.Close()) }()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, silent.Close()) }()
	var stderr strings.Builder
	status := run(t.Context(), []string{"backup", "-addr", silent.Addr().String(), "-"}, nil, terminal, &stderr)
	if status != exitFailed || !strings.Contains(stderr.String(), "not for a terminal") {
		t.Fatalf("it exited with %d, and said %q", status, stderr.String())
	}
}
