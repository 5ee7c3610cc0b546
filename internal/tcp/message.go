package tcp

import "github.com/raftonce/raftonce/internal/wire"

// ReadMessage returns the next message, which may take up to limit bytes.
func (c *Conn) ReadMessage(limit int) (wire.Message, error) {
	content, err := c.ReadFrame(limit)
	if err != nil {
		return nil, err
	}
	return wire.DecodeMessage(content)
}

// AppendMessage appends the frame of m to buf.
func AppendMessage(buf []byte, m wire.Message) []byte {
	return AppendFrame(buf, func(b []byte) []byte { return wire.AppendMessage(b, m) })
}

// WriteMessage sends one message.
func (c *Conn) WriteMessage(m wire.Message) error { return c.WriteFrames(AppendMessage(nil, m)) }
