package raftapi

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// Logger returns an hclog.Logger that writes to log.
func Logger(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&sink{log: log.With("component", "raft"), told: map[string]time.Time{}})
	return logger
}

// Raft complains of a member that is down several times a second. A complaint is
// passed on at its own level once in quietFor, and at debug level in between.
const (
	quietFor = 10 * time.Second
	maxTold  = 256
)

type sink struct {
	log *slog.Logger

	mu   sync.Mutex
	told map[string]time.Time
}

// isNews tells complaints apart by their first value too, which names the member.
func (s *sink) isNews(msg string, args []any) bool {
	// This only means that a follower needs a snapshot.
	if msg == "failed to get log" && slices.Contains(args, any(raft.ErrLogNotFound)) {
		return false
	}
	key := fmt.Sprint(msg, args[:min(len(args), 2)])
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.told[key]) < quietFor {
		return false
	}
	if len(s.told) >= maxTold {
		clear(s.told)
	}
	s.told[key] = time.Now()
	return true
}

func (s *sink) Accept(_ string, from hclog.Level, msg string, args ...any) {
	level := slog.LevelDebug
	switch from {
	case hclog.Info:
		level = slog.LevelInfo
	case hclog.Warn:
		level = slog.LevelWarn
	case hclog.Error:
		level = slog.LevelError
	default:
	}
	if level >= slog.LevelWarn && !s.isNews(msg, args) {
		level = slog.LevelDebug
	}
	ctx := context.Background()
	if !s.log.Enabled(ctx, level) {
		return
	}
	attrs := make([]any, len(args))
	for i, arg := range args {
		if format, ok := arg.(hclog.Format); ok && len(format) > 0 {
			arg = fmt.Sprintf(fmt.Sprint(format[0]), format[1:]...)
		} else if stringer, ok := arg.(fmt.Stringer); ok {
			arg = fmt.Sprint(stringer) // raft passes itself, which a handler must not walk
		}
		attrs[i] = arg
	}
	s.log.Log(ctx, level, msg, attrs...)
}
