package network

import (
	"encoding/binary"
	"io"
	"reflect"

	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// A stream starts with this and a version byte. Its first frame is the hello.
const magic = "RONC"

// Frame is a message on its way between a client and a node.
type Frame struct {
	Client, Node string
	ToClient     bool
	Content      []byte

	stream *stream
}

// Kind is the name of the message's type.
func (f Frame) Kind() string {
	m, err := wire.DecodeMessage(f.Content)
	if err != nil {
		return ""
	}
	return reflect.TypeOf(m).Elem().Name()
}

// Send writes the frame to its connection.
func (f Frame) Send() error {
	_, err := f.stream.Write(tcp.AppendFrame(nil, func(b []byte) []byte { return append(b, f.Content...) }))
	return err
}

func (s *stream) copyFrames(f Frame) {
	from := tcp.NewConn(s.from)
	start := make([]byte, len(magic)+1)
	n, _ := io.ReadFull(from, start) // an error will come again
	if _, err := s.Write(start[:n]); err != nil {
		return
	}
	if string(start[:len(magic)]) != magic {
		_, _ = io.Copy(s, from) // it has no frames that we can see
		return
	}
	f.stream = s
	for hello := true; ; hello = false {
		var err error
		if f.Content, err = from.ReadFrame(wire.MaxFrame); err != nil {
			return
		}
		var fate Fate
		// Confirm counts as part of the handshake: a rule that knows nothing of it must not lose it.
		if !hello && !isConfirm(f.Content) {
			fate = s.net.Frames.judge(f)
		}
		if !s.deliver(f, fate) {
			return
		}
	}
}

func isConfirm(content []byte) bool {
	// A longer frame is no Confirm, and is not worth decoding.
	return len(content) <= 1+binary.MaxVarintLen64 && Frame{Content: content}.Kind() == "Confirm"
}

func (s *stream) deliver(f Frame, fate Fate) bool {
	if !fate.wait(s.ctx) {
		return false
	}
	for i := 0; i <= fate.Copies && !fate.Drop; i++ {
		if f.Send() != nil {
			return false
		}
	}
	if fate.HangUp {
		s.hangUp()
	}
	return !fate.HangUp
}
