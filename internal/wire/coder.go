// Package wire defines the binary formats: handshakes, client messages, log entries
// and snapshots. docs/protocol.md describes them.
//
// Each type lists its fields once, in a code method that both encodes and
// decodes, so the two cannot drift apart. Decoding accepts only what encoding
// would produce, and allocates in proportion to its input. Decoded byte slices
// point into the input. What is stored, an entry or a snapshot, is held to the
// decoder's bounds as it is encoded: a replica could never get past it otherwise.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"
)

// Bounds that no setting can raise.
const (
	MaxMessage = 8 << 20            // a command, a reply, or anything a service emits
	MaxFrame   = MaxMessage + 1<<20 // one message of the largest size, after FrameTarget bytes of others
	MaxWindow  = 1 << 16            // commands in flight on a session
	MaxLabel   = 256                // an ID, a name or a key
	MaxText    = 1024               // an address, or the reason for a refusal
	MaxCursor  = 4096
	MaxQueries = 1024 // in flight on a session
	MaxMembers = 128  // nodes in a cluster

	// FrameTarget is the size at which a sender stops adding to a frame.
	FrameTarget = 256 << 10
)

// ErrMalformed is matched by every error of coding.
var ErrMalformed = errors.New("malformed")

// A value lists its fields to a coder.
type value interface{ code(c *coder) }

// coder appends fields to buf or, if it is decoding, takes them from buf. After
// an error, decoding sets no further field.
type coder struct {
	buf      []byte
	decoding bool
	err      error
}

func encode(buf []byte, v value) ([]byte, error) {
	c := coder{buf: buf}
	v.code(&c)
	return c.buf, c.err
}

func decode(buf []byte, v value) error {
	c := coder{buf: buf, decoding: true}
	v.code(&c)
	c.require(len(c.buf) == 0, "trailing bytes")
	return c.err
}

// require makes coding fail unless ok.
func (c *coder) require(ok bool, problem string) {
	if ok || c.err != nil {
		return
	}
	c.err = fmt.Errorf("%w: %s", ErrMalformed, problem)
	if c.decoding {
		c.buf = nil
	}
}

func (c *coder) uint(v *uint64) {
	if !c.decoding {
		c.buf = binary.AppendUvarint(c.buf, *v)
		return
	}
	x, n := binary.Uvarint(c.buf)
	if n <= 0 || (n > 1 && c.buf[n-1] == 0) {
		c.require(false, "cut off, or a bad integer")
		return
	}
	*v, c.buf = x, c.buf[n:]
}

// bounded codes a number from 0 to limit.
func bounded[T ~uint8 | ~int | ~int64](c *coder, v *T, limit T) {
	x := uint64(*v)
	c.uint(&x)
	c.require(x <= uint64(limit), "a number or length out of range")
	if c.decoding && c.err == nil {
		*v = T(x)
	}
}

func (c *coder) count(v *int)              { bounded(c, v, math.MaxInt) }
func (c *coder) duration(v *time.Duration) { bounded(c, v, math.MaxInt64) }

// int codes a signed number in zigzag form.
func (c *coder) int(v *int64) {
	x := uint64(*v<<1) ^ uint64(*v>>63)
	c.uint(&x)
	if c.decoding {
		*v = int64(x>>1) ^ -int64(x&1)
	}
}

func (c *coder) bool(v *bool) {
	var x uint8
	if *v {
		x = 1
	}
	bounded(c, &x, 1)
	if c.decoding {
		*v = x == 1
	}
}

// take returns the next n bytes, with no room to append over what follows.
func (c *coder) take(n int) []byte {
	c.require(n <= len(c.buf), "cut off")
	if c.err != nil || n == 0 {
		return nil
	}
	b := c.buf[:n:n]
	c.buf = c.buf[n:]
	return b
}

// shortBody is the least length that takes two bytes.
const shortBody = 0x80

// takeShort is a fast way to decode most commands and replies: those that are a 0, a length of one byte, and
// the body. It takes nothing else.
func (c *coder) takeShort() (body []byte, ok bool) {
	b := c.buf
	if len(b) < 2 || b[0] != 0 || b[1] >= shortBody || len(b) < 2+int(b[1]) {
		return nil, false
	}
	end := 2 + int(b[1])
	if c.buf = b[end:]; end > 2 {
		body = b[2:end:end]
	}
	return body, true
}

func (c *coder) id(v *[16]byte) {
	if c.decoding {
		copy(v[:], c.take(len(v)))
	} else {
		c.buf = append(c.buf, v[:]...)
	}
}

func (c *coder) bytes(v *[]byte, limit int) {
	if b := c.buf; c.decoding && len(b) > 0 { // most are short, and a link's command has three
		if n := int(b[0]); n > 0 && n < min(shortBody, limit, len(b)) {
			*v, c.buf = b[1:1+n:1+n], b[1+n:]
			return
		}
	}
	n := len(*v)
	bounded(c, &n, limit)
	if c.decoding {
		*v = c.take(n)
	} else {
		c.buf = append(c.buf, *v...)
	}
}

func (c *coder) string(v *string, limit int) {
	n := len(*v)
	bounded(c, &n, limit)
	if c.decoding {
		*v = string(c.take(n))
	} else {
		c.buf = append(c.buf, *v...)
	}
}

// list codes a count, and then each item.
func list[T any](c *coder, v *[]T, limit int, item func(*T)) {
	n := len(*v)
	bounded(c, &n, limit)
	if c.decoding {
		// Every item takes a byte or more, so a false count cannot make us allocate.
		if c.require(n <= len(c.buf), "cut off"); c.err != nil || n == 0 {
			return
		}
		*v = make([]T, n)
	}
	for i := range *v {
		item(&(*v)[i])
	}
}

func (c *coder) replies(v *[][]byte) {
	list(c, v, MaxWindow, func(reply *[]byte) { c.bytes(reply, maxReply) })
}

// Clip cuts text to MaxText bytes.
func Clip(text string) string { return text[:min(len(text), MaxText)] }

// Nanos returns t in Unix nanoseconds, or the nearest time that has such a form.
func Nanos(t time.Time) int64 { return int64(t.Sub(time.Unix(0, 0))) }

// FrameFull returns how many of the leading parts to put in one frame.
func FrameFull(parts [][]byte) (n int) {
	for size := 0; n < len(parts) && size < FrameTarget; n++ {
		size += 4 + len(parts[n])
	}
	return n
}
