package raftonce

import (
	"crypto/sha256"
	"errors"
	"time"

	"github.com/raftonce/raftonce/internal/wire"
)

// SubmitOption changes how one command is submitted.
type SubmitOption func(*submission)

type submission struct {
	wire.Command
	err error
}

// WithKey runs the command once for this key, whichever session or node submits
// it, for at least [Limits].KeyRetention. A repeat gets the first reply. The
// same key with another command fails with [ErrKeyReused].
//
// A key has 1 to 256 bytes. All clients share one set of keys, so put the
// tenant in it if they do not trust each other.
func WithKey(key string) SubmitOption {
	return func(s *submission) {
		s.Key = []byte(key)
		if key == "" {
			s.err = ErrEmptyKey
		} else if len(key) > wire.MaxLabel {
			s.err = wire.TooLarge("a key", len(key), wire.MaxLabel)
		}
	}
}

// WithFingerprint says what makes two commands with one key the same, in place
// of their bytes. Use it when honest retries differ, as by a trace ID: give the
// part that does not.
func WithFingerprint(fingerprint []byte) SubmitOption {
	sum := sha256.Sum256(fingerprint)
	return func(s *submission) { s.Fingerprint = sum[:] }
}

// WithCursor stores the caller's place in its own input, of up to 4,096 bytes,
// together with the command's decision. The next client with the same
// [ClientConfig].Name finds it in [Client.Cursor].
func WithCursor(cursor []byte) SubmitOption {
	return func(s *submission) {
		if s.Cursor = append([]byte{}, cursor...); len(cursor) > wire.MaxCursor {
			s.err = wire.TooLarge("a cursor", len(cursor), wire.MaxCursor)
		}
	}
}

// WithDeadline refuses the command, with [ErrDeadlinePassed], if the log's time
// is past deadline when a leader appends it. Unlike a context, which only ends
// the wait, it keeps a command that was given up on from being taken later. The
// zero time means no deadline.
func WithDeadline(deadline time.Time) SubmitOption {
	return func(s *submission) {
		if s.Deadline = 0; !deadline.IsZero() {
			s.Deadline = max(wire.Nanos(deadline), 1)
		}
	}
}

// command returns cmd with its options.
func command(cmd []byte, opts []SubmitOption) (wire.Command, error) {
	if len(opts) == 0 {
		return wire.Command{Body: cmd}, nil // with no allocation
	}
	s := &submission{Command: wire.Command{Body: cmd}}
	for _, opt := range opts {
		if opt != nil {
			opt(s)
		}
	}
	if s.err == nil && s.Fingerprint != nil && s.Key == nil {
		s.err = errors.New("WithFingerprint means nothing without WithKey")
	}
	return s.Command, s.err
}
