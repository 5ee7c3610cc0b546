package rig

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/raftonce/raftonce/clustertest/internal/network"
)

const (
	keptLines  = 2000
	keptEvents = 30
	lineBytes  = 400
	timeFormat = "15:04:05.000"
)

// Log keeps the latest lines of all nodes, clients and faults. It is safe for
// concurrent use.
type Log struct {
	mu            sync.Mutex
	lines, events ring
}

// ring keeps the latest lines.
type ring struct {
	lines  []line
	count  int
	closed bool
}

type line struct {
	at   time.Time
	text string
}

func (r *ring) add(text string, kept int) {
	if r.closed {
		return
	}
	if r.count < kept {
		r.lines = append(r.lines, line{})
	}
	r.lines[r.count%kept] = line{time.Now(), text}
	r.count++
}

func (r *ring) last(n int, what string) string {
	var b strings.Builder
	n = min(n, len(r.lines))
	fmt.Fprintf(&b, "the last %d of %d %s:", n, r.count, what)
	for i := r.count - n; i < r.count; i++ {
		l := r.lines[i%len(r.lines)]
		fmt.Fprintf(&b, "\n%s %s", l.at.UTC().Format(timeFormat), l.text)
	}
	return b.String()
}

// Write takes one line.
func (l *Log) Write(p []byte) (int, error) {
	text := strings.TrimSpace(string(p[:min(len(p), lineBytes)]))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines.add(text, keptLines)
	return len(p), nil
}

// Printf notes something that the kit did or saw.
func (l *Log) Printf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines.add("*** "+text, keptLines)
	l.events.add(text, keptEvents)
}

// Violation notes one, and closes the log: what follows is only the cluster's shutdown.
func (l *Log) Violation(err error) {
	first, _, _ := strings.Cut(err.Error(), "\n")
	l.Printf("VIOLATION: %s", first)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines.closed, l.events.closed = true, true
}

// Last returns up to n of the latest lines.
func (l *Log) Last(n int) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines.last(n, "log lines")
}

func (l *Log) String() string { return l.Last(keptLines) }

// Timeline returns the latest of what Printf was told.
func (l *Log) Timeline() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.events.last(keptEvents, "faults and changes of leader")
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

// stalling stops a frozen node's raft at its next log line. Raft logs before it steps down
// or stands, so the node wakes in the role that it had. It waits outside the logger's mutex,
// on which a simulated clock would stop.
type stalling struct {
	hclog.Logger
	host *network.Host
}

func (s stalling) Info(msg string, args ...any) {
	s.host.Stall()
	s.Logger.Info(msg, args...)
}

func (s stalling) Warn(msg string, args ...any) {
	s.host.Stall()
	s.Logger.Warn(msg, args...)
}
