package rig

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"
)

const (
	keptLines  = 400
	lineBytes  = 400
	timeFormat = "15:04:05.000"
)

// Log keeps the latest lines of all nodes, clients and faults. It is safe for
// concurrent use.
type Log struct {
	mu    sync.Mutex
	lines [keptLines]string
	count int
}

// Write takes one line.
func (l *Log) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p[:min(len(p), lineBytes)]))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines[l.count%keptLines] = time.Now().Format(timeFormat) + " " + line
	l.count++
	return len(p), nil
}

// Printf notes something that the kit did.
func (l *Log) Printf(format string, args ...any) { fmt.Fprintf(l, "*** "+format, args...) }

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var b strings.Builder
	fmt.Fprintf(&b, "the last %d of %d log lines:", min(l.count, keptLines), l.count)
	for i := max(l.count-keptLines, 0); i < l.count; i++ {
		b.WriteString("\n" + l.lines[i%keptLines])
	}
	return b.String()
}

func newLogger(w io.Writer, level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{} // the Log adds a shorter one
			}
			return a
		},
	}))
}
