package main

import (
	"context"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestMain(m *testing.M) {
	serveIfChild()
	os.Exit(m.Run())
}

// Each command fails by itself if a replica's count differs from the acks.
func TestEveryCommandRunsAndLeavesNothingBehind(t *testing.T) {
	const brief = " -runs 1 -warmup 10ms -duration 50ms"
	files := t.TempDir()
	chart, cpu, memory := filepath.Join(files, "chart.svg"), filepath.Join(files, "cpu"), filepath.Join(files, "memory")
	for _, test := range []struct {
		args  string
		paths []string
		rows  []string
	}{
		{"compare -loads 4 -clients 3" + brief, []string{"-chart", chart}, []string{
			"raftonce", "raftonce, each sync 2ms", "raftonce, 3 clients", "TCP echo, 3 connections",
			"hashicorp/raft", "hashicorp/raft, tuned", "Dragonboat", "NATS JetStream",
		}},
		{"-systems raftonce -loads 2" + brief, []string{"-cpuprofile", cpu, "-memprofile", memory}, []string{"raftonce"}},
		{"-systems raftonce-wal -loads 2" + brief, nil, []string{"raftonce on raft-wal"}},
		{"latency -rates 200 -sizes 65536 -loads 2 -against " + os.Args[0] + brief, nil, []string{
			"64 B, 200 a second", "65,536 B, 2 in flight", "65,536 B, 2 in flight, on the other build",
		}},
		{"failover -trials 1 -calm 10ms", nil, []string{"SIGKILL", "SIGSTOP"}},
		{"crowd -clients 20 -trials 1", nil, []string{"all dial at once", "a transfer", "SIGKILL", "SIGSTOP"}},
		{"idle -sessions 20 -load 4" + brief, nil, []string{"snapshot", "0 idle sessions", "20 idle sessions"}},
		{"endurance -duration 300ms -load 4", nil, []string{"30ms", "300ms", "a follower"}},
		{"snapshot -sessions 2 -keys 10 -state 4 -runs 1", nil, []string{"snapshot, to disk", "elections meanwhile"}},
		{"-systems raftonce-bolt,raftonce-scatter -loads 2" + brief, nil, []string{"raftonce on boltstate", "raftonce on boltstate, rows scattered"}},
		{"typed -state 2 -runs 1", nil, []string{"allocated beyond Clone", "peak heap in a restore"}},
		{"disk -small 1 -large 2 -keys 100 -load 2" + brief, nil, []string{"join of a wiped follower", "live heap with 100 keys"}},
		{"effects -lanes 10 -handling 1ms -waiting 50 -clusters 2" + brief, nil, []string{"a tenth dead, and full", "a client", "idle clusters"}},
		{"serve -callers 4" + brief, nil, []string{"web.Command, 4 in flight", "Node.Read on a follower, 1 in flight", "reads for each entry"}},
	} {
		t.Run(strings.Fields(test.args)[0], func(t *testing.T) {
			dir := t.TempDir()
			var out strings.Builder
			args := append(append(strings.Fields(test.args), "-dir", dir), test.paths...)
			if err := run(t.Context(), args, &out, t.Output()); err != nil {
				t.Fatal(err)
			}
			for _, row := range test.rows {
				if !strings.Contains(out.String(), "\n| "+row+" | ") {
					t.Errorf("no row %q in:\n%s", row, &out)
				}
			}
			if strings.Contains(out.String(), "NaN") || strings.Contains(out.String(), "Inf") {
				t.Errorf("a figure is not a number:\n%s", &out)
			}
			if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
				t.Errorf("files left behind: %v, %v", left, err)
			}
			if _, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); !errors.Is(err, syscall.ECHILD) {
				t.Errorf("a process was left behind: %v", err)
			}
			for i := 1; i < len(test.paths); i += 2 {
				checkFile(t, test.paths[i])
			}
		})
	}
}

func checkFile(t *testing.T, path string) {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil || len(content) == 0 {
		t.Fatalf("%s has %d bytes: %v", path, len(content), err)
	}
	if filepath.Ext(path) != ".svg" {
		return
	}
	var chart struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal(content, &chart); err != nil || !slices.Contains(chart.Texts, "Dragonboat") {
		t.Errorf("the chart says %q: %v", chart.Texts, err)
	}
}

func TestAWriteToABrokenConnectionIsNoInterrupt(t *testing.T) {
	ctx, stop := untilInterrupted()
	defer stop()
	// Signals are passed on in the order of their numbers.
	if err := errors.Join(syscall.Kill(os.Getpid(), syscall.SIGPIPE), syscall.Kill(os.Getpid(), syscall.SIGTERM)); err != nil {
		t.Fatal(err)
	}
	<-ctx.Done()
	if cause := context.Cause(ctx).Error(); !strings.Contains(cause, syscall.SIGTERM.String()) {
		t.Errorf("the run has ended because of: %s", cause)
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"sprint":                  "no command",
		"-systems raftonce,other": "the systems are",
		"-loads 1,0":              "more than zero",
		"endurance -duration -1s": "more than zero",
		"-runs 1 idle":            "comes before the flags",
	} {
		if err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("bench %s: got %v, want %q", args, err, want)
		}
	}
}
