// Package frame puts one wire message in each transport frame.
package frame

import (
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// Read returns the next message, which may take up to limit bytes.
func Read(link *tcp.Conn, limit int) (wire.Message, error) {
	content, err := link.ReadFrame(limit)
	if err != nil {
		return nil, err
	}
	return wire.DecodeMessage(content)
}

// Append appends the frame of m to buf.
func Append(buf []byte, m wire.Message) []byte {
	return tcp.AppendFrame(buf, func(b []byte) []byte { return wire.AppendMessage(b, m) })
}

// Write sends one message.
func Write(link *tcp.Conn, m wire.Message) error { return link.WriteFrames(Append(nil, m)) }
