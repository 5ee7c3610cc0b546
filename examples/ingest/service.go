package main

import (
	"bytes"
	"io"

	"github.com/raftonce/raftonce"
)

// A sink takes each command as a line. It drops no repeats: one would show in its tally.
type sink struct{ got tally }

func (s *sink) Apply(_ *raftonce.Context, line []byte) ([]byte, error) {
	s.got.add(line)
	return nil, nil
}

func (s *sink) Query(*raftonce.QueryContext, []byte) ([]byte, error) { return s.got.encode(), nil }

func (s *sink) Snapshot() (io.WriterTo, error) { return bytes.NewReader(s.got.encode()), nil }

func (s *sink) Restore(r io.Reader) error {
	b, err := io.ReadAll(r)
	if err == nil {
		s.got, err = decodeTally(b)
	}
	return err
}
