package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// A section is a stream that ends by itself and is checked as it is read. It is
// a run of chunks, the last one empty. A chunk is a 4-byte length, the 4-byte
// CRC-32C of the section's bytes through this chunk, and that many bytes.
const (
	chunkHeader = 8
	maxChunk    = 64 << 10
)

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	errChecksum = fmt.Errorf("%w: checksum mismatch", ErrMalformed)
)

// SectionWriter writes one section.
type SectionWriter struct {
	w     io.Writer
	chunk []byte // room for the header, then what is not yet written
	crc   uint32
	err   error
}

// NewSectionWriter starts a section on w.
func NewSectionWriter(w io.Writer) *SectionWriter {
	return &SectionWriter{w: w, chunk: make([]byte, chunkHeader, 512)}
}

func (s *SectionWriter) Write(p []byte) (written int, err error) {
	for written < len(p) && s.err == nil {
		n := min(len(p)-written, chunkHeader+maxChunk-len(s.chunk))
		s.chunk = append(s.chunk, p[written:written+n]...)
		written += n
		if len(s.chunk) == chunkHeader+maxChunk {
			s.flush()
		}
	}
	return written, s.err
}

func (s *SectionWriter) flush() {
	if s.err != nil {
		return
	}
	s.crc = crc32.Update(s.crc, castagnoli, s.chunk[chunkHeader:])
	binary.BigEndian.PutUint32(s.chunk, uint32(len(s.chunk)-chunkHeader))
	binary.BigEndian.PutUint32(s.chunk[4:], s.crc)
	_, s.err = s.w.Write(s.chunk)
	s.chunk = s.chunk[:chunkHeader]
}

// Close ends the section, and reports any write that failed.
func (s *SectionWriter) Close() error {
	if len(s.chunk) > chunkHeader {
		s.flush()
	}
	s.flush()
	return s.err
}

// SectionReader reads one section, and no byte past it. It hands out only
// bytes that have passed their check.
type SectionReader struct {
	r      io.Reader
	chunk  []byte
	unread []byte
	short  bool // only the empty chunk may follow
	crc    uint32
	err    error
}

// NewSectionReader reads the section that starts at r's position.
func NewSectionReader(r io.Reader) *SectionReader { return &SectionReader{r: r} }

func (s *SectionReader) Read(p []byte) (int, error) {
	if len(s.unread) == 0 && s.err == nil {
		s.err = s.fill()
	}
	if len(s.unread) == 0 {
		return 0, s.err
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *SectionReader) fill() error {
	var header [chunkHeader]byte
	if err := readFull(s.r, header[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > maxChunk {
		return fmt.Errorf("%w: a chunk claims %d bytes", ErrMalformed, size)
	}
	if size > 0 && s.short {
		return fmt.Errorf("%w: a chunk follows a short one", ErrMalformed)
	}
	s.short = size < maxChunk
	if cap(s.chunk) < int(size) {
		s.chunk = make([]byte, size)
	}
	if err := readFull(s.r, s.chunk[:size]); err != nil {
		return err
	}
	s.crc = crc32.Update(s.crc, castagnoli, s.chunk[:size])
	if s.crc != binary.BigEndian.Uint32(header[4:]) {
		return errChecksum
	}
	if size == 0 {
		return io.EOF
	}
	s.unread = s.chunk[:size]
	return nil
}

// Close reads and checks whatever is left of the section.
func (s *SectionReader) Close() error {
	_, err := io.Copy(io.Discard, s)
	return err
}

// readFull never returns io.EOF, which a caller would take for a clean end.
func readFull(r io.Reader, p []byte) error {
	_, err := io.ReadFull(r, p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: cut off", ErrMalformed)
	}
	return err
}

// WriteSection writes what from writes as one section.
func WriteSection(w io.Writer, from io.WriterTo) error {
	section := NewSectionWriter(w)
	if _, err := from.WriteTo(section); err != nil {
		return err
	}
	return section.Close()
}

// ReadSection gives one section to read, and then checks all of it.
func ReadSection(r io.Reader, read func(io.Reader) error) error {
	section := NewSectionReader(r)
	if err := read(section); err != nil {
		return err
	}
	return section.Close()
}
