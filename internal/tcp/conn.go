// Package tcp connects processes: bounded frames, a versioned handshake, TLS, addresses,
// and one port for connections of every kind.
package tcp

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"
)

// ErrFrameTooLarge means that the other side announced a frame over the limit.
var ErrFrameTooLarge = errors.New("frame too large")

const (
	frameHeader = 4 // the length of what follows, big-endian

	// firstRead is how far a claimed length is believed before bytes back it.
	firstRead = 128 << 10
	// writeStride is how much must get through within each writeTimeout.
	writeStride  = 256 << 10
	writeTimeout = 10 * time.Second
)

// Conn is a connection that carries frames. One goroutine may read while
// another writes.
type Conn struct {
	net.Conn
	source   source
	r        *bufio.Reader
	onSpeech func()       // if not nil, the reader calls it after its first frame or bytes
	admit    func() error // set by a port; see AdmitClient
	deadline time.Time    // as WriteFrames last set it
}

// NewConn frames a connection on which no handshake is wanted.
func NewConn(raw net.Conn) *Conn {
	c := &Conn{Conn: raw, source: source{Reader: raw}}
	c.r = bufio.NewReader(&c.source)
	return c
}

// AdmitClient is for a [Greeter] to call once it knows that c is a client's. It returns
// a *RefusedError if the process has no room for another.
func (c *Conn) AdmitClient() error { return c.admit() }

// Remote is the other side's address as text. A user's Dial or Listener may give connections that have none.
func (c *Conn) Remote() string { return fmt.Sprint(c.RemoteAddr()) }

// source notes when bytes arrive.
type source struct {
	io.Reader
	received atomic.Bool
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if n > 0 {
		s.received.Store(true)
	}
	return n, err
}

// TakeReceived reports whether any bytes have arrived since it was last called, even if
// they are only part of a frame. Any goroutine may call it.
func (c *Conn) TakeReceived() bool { return c.source.received.Swap(false) }

// Read reads the bytes that follow the last frame.
func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.heard()
	return n, err
}

func (c *Conn) heard() {
	if c.onSpeech != nil {
		c.onSpeech()
		c.onSpeech = nil
	}
}

// Await returns when there is something to read, or with the read's error. It counts
// as reading.
func (c *Conn) Await() error {
	_, err := c.r.Peek(1)
	return err
}

// ReadFrame returns the next frame, of at most limit bytes, in memory of its own.
func (c *Conn) ReadFrame(limit int) ([]byte, error) {
	header, err := c.r.Peek(frameHeader)
	if err != nil {
		if len(header) > 0 {
			err = cutOff(err)
		}
		return nil, err
	}
	claimed := binary.BigEndian.Uint32(header)
	if uint64(claimed) > uint64(limit) {
		return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrFrameTooLarge, claimed, limit)
	}
	_, _ = c.r.Discard(frameHeader) // they were just peeked
	// Four bytes alone must not cost a buffer.
	if _, err := c.r.Peek(min(int(claimed), c.r.Size())); err != nil {
		return nil, cutOff(err)
	}

	var frame []byte
	for size := int(claimed); len(frame) < size; {
		have := len(frame)
		more := min(size-have, max(firstRead, 3*have))
		frame = slices.Grow(frame, more)[:have+more]
		if _, err := io.ReadFull(c.r, frame[have:]); err != nil {
			return nil, cutOff(err)
		}
	}
	c.heard()
	return frame, nil
}

// cutOff is for an error within a frame, where the end of the stream is no clean one.
func cutOff(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// AppendFrame appends to buf a frame of whatever content appends.
func AppendFrame(buf []byte, content func([]byte) []byte) []byte {
	start := len(buf)
	buf = content(append(buf, make([]byte, frameHeader)...))
	binary.BigEndian.PutUint32(buf[start:], uint32(len(buf)-start-frameHeader))
	return buf
}

// WriteFrames writes the result of [AppendFrame]. It fails if the other side
// takes less than 256 KiB in 10 seconds.
func (c *Conn) WriteFrames(frames []byte) error {
	for stride := range slices.Chunk(frames, writeStride) {
		// Moving a deadline costs about as much as a small write.
		if now := time.Now(); c.deadline.Sub(now) < writeTimeout {
			c.deadline = now.Add(writeTimeout + time.Second)
			if err := c.SetWriteDeadline(c.deadline); err != nil {
				return err
			}
		}
		if _, err := c.Write(stride); err != nil {
			return err
		}
	}
	return nil
}
