package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestAdoptingDiffIsShortAndIsThisProgram(t *testing.T) {
	read := func(path string) string {
		content, err := os.ReadFile(path)
		must(t, err)
		return string(content)
	}
	program := map[string]bool{}
	for line := range strings.Lines(read("node.go") + read("api.go") + read("main.go")) {
		program[strings.TrimSpace(line)] = true
	}
	_, diff, _ := strings.Cut(read("../../docs/embedding.md"), "```diff\n")
	diff, _, _ = strings.Cut(diff, "```")

	added := 0
	for line := range strings.Lines(diff) {
		mark, code := line[0], strings.TrimSpace(line[1:])
		if mark == '+' {
			added++
		}
		if mark != '@' && program[code] == (mark == '-') {
			t.Errorf("the diff and the program disagree on %q", line)
		}
	}
	if page := read("../../docs/embedding.md"); added > 15 || !strings.Contains(page, fmt.Sprintf("it takes %d,", added)) {
		t.Errorf("the diff adds %d lines; want at most 15, and the page to say how many", added)
	}
}
