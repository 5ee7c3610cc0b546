package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func writeFile(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "input.txt")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func collect(path string) (lines []string, _ error) {
	for line, err := range readLines(path) {
		if err != nil {
			return lines, err
		}
		lines = append(lines, string(line))
	}
	return lines, nil
}

func TestLinesAreTheSameHoweverTheFileWasSaved(t *testing.T) {
	longest, toBufferEnd := strings.Repeat("x", maxLine), strings.Repeat("x", 4095)
	for _, tt := range []struct {
		story, text string
		want        []string
	}{
		{"LF", "a\nb\n", []string{"a", "b"}},
		{"CRLF", "a\r\nb\r\n", []string{"a", "b"}},
		{"CR", "a\rb\r", []string{"a", "b"}},
		{"no final newline", "a\nb", []string{"a", "b"}},
		{"BOM", "\uFEFFa\nb\n", []string{"a", "b"}},
		{"empty lines", "\na\r\n\r\n\n", []string{"", "a", "", ""}},
		{"Latin-1", "caf\xe9\n", []string{"caf\xe9"}},
		{"empty", "", nil},
		{"only a BOM", "\uFEFF", nil},
		{"the longest line", "\uFEFF" + longest + "\r\nb", []string{longest, "b"}},
		{"CRLF across two reads", toBufferEnd + "\r\nb", []string{toBufferEnd, "b"}},
	} {
		if got, err := collect(writeFile(t, tt.text)); err != nil || !slices.Equal(got, tt.want) {
			t.Errorf("%s: got %.20q, %v; want %.20q", tt.story, got, err, tt.want)
		}
	}
}

func TestUnreadableFilesAreNamed(t *testing.T) {
	for path, want := range map[string]string{
		writeFile(t, "a\n"+strings.Repeat("x", maxLine+1)+"\n"): "line 2: it is over the limit",
		writeFile(t, strings.Repeat("x", 10*maxLine)):           "line 1: it is over the limit",
		writeFile(t, "\xff\xfea\x00\n\x00"):                     "UTF-16",
		writeFile(t, "a\nb\x00"):                                "line 2: it has a NUL byte",
		t.TempDir():                                             "not a regular file",
		filepath.Join(t.TempDir(), "no\x1bfile"):                `no\x1bfile"`,
	} {
		if _, err := collect(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
