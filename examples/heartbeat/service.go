package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"github.com/raftonce/raftonce"
)

const serviceCount = 3

// A service answers each beat by offering the cluster a numbered ack. It
// drops no repeats: its checker only counts them.
type service struct {
	id    byte
	state state
}

// state is all that a service replicates.
type state struct {
	Beats   uint64 // applied so far, and so the number of the last ack offered
	Checker checker
}

func (s *service) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	m, err := decodeMessage(cmd)
	if err != nil {
		return nil, err
	}
	if m.typ != typeBeat && c.Origin().Kind != raftonce.FromService {
		return nil, errors.New("only a service may send an ack")
	}
	s.handle(m, c.Offer)
	return nil, nil
}

// handle is apart from Apply so that -naive can run it without raftonce.
func (s *service) handle(m message, offer func([]byte)) {
	s.state.Checker.see(m)
	if m.typ == typeBeat {
		s.state.Beats++
		offer(message{typ: s.id, number: s.state.Beats}.encode())
	}
}

// Snapshot encodes at once, because WriteTo runs beside later calls of Apply.
func (s *service) Snapshot() (io.WriterTo, error) {
	b, err := json.Marshal(s.state)
	return bytes.NewReader(b), err
}

func (s *service) Restore(r io.Reader) error {
	s.state = state{}
	return json.NewDecoder(r).Decode(&s.state)
}
