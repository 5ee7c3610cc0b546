package pack

import (
	"cmp"
	"errors"
	"io"
)

const (
	// readBytes is the size of a source's buffer.
	readBytes = 64 << 10
	// maxHead is the most that a value has before its content.
	maxHead = 5
)

// source gives tokens, from bytes that have passed scan or from a reader. After an error it gives only nil.
type source struct {
	rest []byte
	r    io.Reader // or nil
	buf  []byte    // has rest, if there is a reader
	err  error
}

// next returns a token that lasts until the next call, unless it is larger than readBytes and
// from a reader: then it is the caller's.
func (s *source) next() (_ token, values int) {
	s.fill(maxHead)
	size, n, err := measure(s.rest)
	if s.r != nil && size > readBytes && s.err == nil {
		return s.large(int(size)), 0
	}
	if s.fill(int(size)); size > uint64(len(s.rest)) {
		err = errCutOff
	}
	if s.err = cmp.Or(s.err, err); s.err != nil {
		return token{nilCode}, 0
	}
	t := s.rest[:size]
	s.rest = s.rest[size:]
	return t, int(n)
}

// fill reads until rest has n bytes, or there are no more.
func (s *source) fill(n int) {
	if len(s.rest) >= n || s.r == nil || s.err != nil {
		return
	}
	var err error
	for s.rest = s.buf[:copy(s.buf, s.rest)]; len(s.rest) < n && err == nil; {
		var more int
		more, err = s.r.Read(s.buf[len(s.rest):])
		s.rest = s.buf[:len(s.rest)+more]
	}
	if !errors.Is(err, io.EOF) {
		s.err = err
	}
}

func isEnd(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

func (s *source) large(size int) token {
	t := s.rest
	for s.rest = nil; len(t) < size; {
		grown := make([]byte, s.room(len(t), size, 1))
		if _, s.err = io.ReadFull(s.r, grown[copy(grown, t):]); isEnd(s.err) {
			s.err = errCutOff
		}
		if t = grown; s.err != nil {
			return token{nilCode}
		}
	}
	return t
}

// room returns for how many of n elements to make room, once have of them are read. Nobody has checked a
// reader's n, so that is believed in steps: a false one takes at most 8 times what has come, and a true
// one wastes a seventh.
func (s *source) room(have, n int, elementSize uintptr) int {
	for s.r != nil && n/8 > have && uintptr(n)*elementSize > readBytes/2 {
		n /= 8
	}
	return n
}
