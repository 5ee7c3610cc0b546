package main

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce/examples/internal/child"
)

func TestMain(m *testing.M) {
	if child.Is() {
		main()
	}
	os.Exit(m.Run())
}

// wantRun runs the example, and matches its output and error against patterns.
func wantRun(t *testing.T, path, dir string, patterns ...string) {
	t.Helper()
	t.Setenv("GORACE", "halt_on_error=1") // for the producers
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var out strings.Builder
	if err := run(ctx, &out, path, dir); err != nil {
		out.WriteString("error: " + err.Error())
	}
	for _, want := range patterns {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Fatalf("nothing matches %q in\n%s", want, &out)
		}
	}
}

func TestKilledProducerGoesOnFromItsCursor(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	t.Setenv("TMP", tmp)
	// A life submits more than a window, so some of its lines must have been acked.
	wantRun(t, "", "", `producer 2 found its cursor at line [1-9]`, `producer 3 found its cursor at line [12]\d{4},`,
		`ok: the cluster has 30000 lines .*\n$`)
	if files, err := os.ReadDir(tmp); err != nil || len(files) > 0 {
		t.Errorf("left behind: %v, %v", files, err)
	}
}

func TestLaterRunTakesOnlyAFileThatHasGrown(t *testing.T) {
	dir := t.TempDir()
	wantRun(t, writeFile(t, "a\n\nc"), dir, `ok: the cluster has 3 lines`)
	wantRun(t, writeFile(t, "a\n\n"), dir, `error: .* has shrunk to 2 lines, and 3 were already ingested`)
	wantRun(t, writeFile(t, "a\n\ncc\nd\n"), dir, `error: .* has changed within the 3 lines`)
	wantRun(t, writeFile(t, "a\r\n\r\nc\r\nd\r\n"), dir, `producer 1 found its cursor at line 3,`, `ok: the cluster has 4 lines`)
}
