// Package raftlog sends what hashicorp/raft logs to a slog.Logger.
package raftlog

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/hashicorp/go-hclog"
)

// New returns an hclog.Logger that writes to log.
func New(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(sink{log.With("component", "raft")})
	return logger
}

type sink struct{ log *slog.Logger }

func (s sink) Accept(_ string, from hclog.Level, msg string, args ...any) {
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
