package main

import (
	"context"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/raftonce/raftonce/examples/internal/child"
	"github.com/raftonce/raftonce/internal/harness"
)

// transcript matches a curl line of the tutorial: its node, path, key and body, and the answer below it.
var transcript = regexp.MustCompile(`(?m)^\$ curl 127.0.0.1:800(\d)(\S+)(?: -H 'Idempotency-Key: (.*?)')? -d '(.*)'\n(.*)$`)

func TestEachCurlLineGetsTheAnswerThatTheTutorialShows(t *testing.T) {
	page, err := os.ReadFile("../../docs/tutorial.md")
	if err != nil {
		t.Fatal(err)
	}
	addrs, err := child.FreeAddrs(6)
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	ids := []string{"a", "b", "c"}
	for i, id := range ids {
		peers[id], httpAddrs[id] = addrs[i], addrs[3+i]
	}
	ctx, stop := context.WithCancel(t.Context())
	var nodes sync.WaitGroup
	defer nodes.Wait()
	defer stop()
	for _, id := range ids {
		nodes.Go(func() {
			if err := run(ctx, id); err != nil {
				t.Error(err)
			}
		})
	}

	lines := transcript.FindAllStringSubmatch(string(page), -1)
	if len(lines) == 0 || len(lines) != strings.Count(string(page), "$ curl") {
		t.Fatalf("only %d lines are understood", len(lines))
	}
	for _, line := range lines {
		var answer []byte
		harness.WaitFor(t, "an answer to "+line[0], func() bool {
			req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+httpAddrs[ids[line[1][0]-'1']]+line[2], strings.NewReader(line[4]))
			req.Header.Set("Idempotency-Key", line[3])
			resp, err := http.DefaultClient.Do(req)
			if err != nil {
				return false
			}
			defer func() { _ = resp.Body.Close() }()
			answer, err = io.ReadAll(resp.Body)
			return err == nil && resp.Header.Get("Retry-After") == ""
		})
		if string(answer) != line[5]+"\n" {
			t.Errorf("%s\ngot %s", line[0], answer)
		}
	}
}
