package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
)

// harmless escapes what a terminal would obey, and leaves the lines.
func harmless(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r == '\n' || unicode.IsPrint(r) {
			b.WriteRune(r)
			continue
		}
		// This form is JSON's too, whose encoder lets some of them through.
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// word quotes text unless it is plainly one word.
func word(text string) string {
	if quoted := strconv.Quote(text); quoted != `"`+text+`"` || text == "" || text == "-" || strings.Contains(text, " ") {
		return quoted
	}
	return text
}

// excerpt quotes the start of something that has size bytes.
func excerpt(start []byte, size int) string {
	const most = 48
	if size <= most {
		return strconv.Quote(string(start))
	}
	return fmt.Sprintf("%q... (%d bytes)", start[:min(len(start), most)], size)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func size(n int64) string {
	if n < 1<<20 {
		return fmt.Sprintf("%d bytes", n)
	}
	return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
}

// table lays out rows under a heading, whose columns are parted by spaces.
func table(heading string, rows [][]string) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.ReplaceAll(heading, " ", "\t"))
	for _, row := range rows {
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // into memory
	return strings.TrimSuffix(b.String(), "\n")
}

func number[N ~int | ~uint64](n N) string { return fmt.Sprint(n) }

// show prints a result: v for a script, or text for a person.
func show[T any](t *tool, v T, text string) error {
	if t.json {
		encoded, err := json.Marshal(v)
		if err != nil {
			return err
		}
		text = string(encoded)
	}
	_, err := fmt.Fprintln(t.stdout, harmless(text))
	return err
}

// progress shows at most one line a second, and none for work that takes less.
func (t *tool) progress(text string) {
	if t.reported.IsZero() {
		t.reported = time.Now()
	}
	if time.Since(t.reported) >= time.Second {
		t.reported = time.Now()
		fmt.Fprintln(t.stderr, harmless(text)+"...")
	}
}

// meter reports the bytes that are written to it as progress.
type meter struct {
	tool *tool
	verb string
	n    int64
}

func (m *meter) Write(p []byte) (int, error) {
	m.n += int64(len(p))
	m.tool.progress(m.verb + " " + size(m.n))
	return len(p), nil
}

// confirm says what will be lost, and asks unless -yes was given.
func (t *tool) confirm(ctx context.Context, loss string) error {
	fmt.Fprintln(t.stderr, harmless(loss))
	if t.yes {
		return nil
	}
	fmt.Fprint(t.stderr, "Go on? Type yes: ")
	typed := make(chan string, 1)
	go func() { // a read cannot be called off, so this may last as long as the process
		line, _ := bufio.NewReader(io.LimitReader(t.stdin, 1024)).ReadString('\n')
		typed <- line
	}()
	select {
	case line := <-typed:
		if strings.EqualFold(strings.TrimSpace(line), "yes") {
			return nil
		}
	case <-ctx.Done():
	}
	fmt.Fprintln(t.stderr)
	return errDeclined
}
