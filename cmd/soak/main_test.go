package main

import (
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	if os.Getenv(nodeVariable) != "" {
		main()
	}
	goleak.VerifyTestMain(m)
}

func TestShortSoakOnRealProcesses(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no SIGSTOP")
	}
	var stdout, stderr strings.Builder
	status := soak(t.Context(), strings.Fields("-time 4s -seed 3 -rate 500 -processes"), &stdout, &stderr)
	summary := regexp.MustCompile(`seed=3 .*faults=[1-9].* commands=[1-9].* violations=0\n$`)
	if status != 0 || !summary.MatchString(stdout.String()) {
		t.Errorf("exit status %d, with:\n%s%s", status, &stdout, &stderr)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-time 0":      "-time",
		"-time 20":     "-time",
		"-nodes 1000":  "Nodes",
		"-rate 999999": "Rate",
		"20m":          "20m",
	} {
		var stdout, stderr strings.Builder
		if status := soak(t.Context(), strings.Fields(args), &stdout, &stderr); status == 0 || stdout.Len() > 0 || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: exit status %d, with:\n%s%s", args, status, &stdout, &stderr)
		}
	}
}
