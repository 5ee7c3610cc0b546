package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"
)

func encodeSection(content []byte) []byte {
	var buf bytes.Buffer
	if err := WriteSection(&buf, bytes.NewReader(content)); err != nil {
		panic(err)
	}
	return buf.Bytes()
}

func decodeSection(b []byte) ([]byte, error) {
	r := bytes.NewReader(b)
	content, err := io.ReadAll(NewSectionReader(r))
	return content, whole(r, err)
}

// whole makes it an error for a stream to end before its input does.
func whole(r *bytes.Reader, err error) error {
	if err == nil && r.Len() > 0 {
		return fmt.Errorf("%w: trailing bytes", ErrMalformed)
	}
	return err
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestASectionEndsByItselfWhateverItsSizeAndItsWrites(t *testing.T) {
	for _, size := range []int{0, 1, maxChunk - 1, maxChunk, maxChunk + 1, 3 * maxChunk} {
		content := noise(size)
		var stream bytes.Buffer
		w := NewSectionWriter(&stream)
		for piece := range slices.Chunk(content, 1000) {
			if n, err := w.Write(piece); n != len(piece) || err != nil {
				t.Fatalf("%d bytes: Write = %d, %v", size, n, err)
			}
		}
		if err := w.Close(); err != nil || !bytes.Equal(stream.Bytes(), encodeSection(content)) {
			t.Errorf("%d bytes: small writes give other bytes than one write, or %v", size, err)
		}
		stream.WriteString("next")
		got, err := io.ReadAll(NewSectionReader(iotest.HalfReader(&stream)))
		if err != nil || !bytes.Equal(got, content) || stream.String() != "next" {
			t.Errorf("%d bytes: read %d, left %d, %v", size, len(got), stream.Len(), err)
		}
	}
}

// expectDamage checks that a reader gets an error and no wrong byte, and that
// one which reads nothing is told too.
func expectDamage(t *testing.T, damage string, section, content []byte) {
	t.Helper()
	got, err := io.ReadAll(NewSectionReader(bytes.NewReader(section)))
	if !errors.Is(err, ErrMalformed) || errors.Is(err, io.EOF) || !bytes.HasPrefix(content, got) {
		t.Fatalf("%s: read %d bytes, with %v", damage, len(got), err)
	}
	if err := ReadSection(bytes.NewReader(section), func(io.Reader) error { return nil }); !errors.Is(err, ErrMalformed) {
		t.Fatalf("%s, and unread: got %v", damage, err)
	}
}

func TestASectionCutOffOrWithAFlippedBitIsAnError(t *testing.T) {
	// One flipped bit turns a length of 256 into that of the last chunk.
	for _, size := range []int{0, 256, maxChunk + 16} {
		content := noise(size)
		section := encodeSection(content)
		for at := range section {
			if at > 300 && at < maxChunk && at%4099 != 0 {
				continue // the middle of a full chunk is all alike, and slow to check
			}
			expectDamage(t, fmt.Sprintf("%d bytes cut at %d", size, at), section[:at], content)
			for bit := 8 * at; bit < 8*at+8; bit++ {
				damaged := append(flipped(section, bit), make([]byte, 512)...)
				expectDamage(t, fmt.Sprintf("%d bytes with bit %d flipped", size, bit), damaged, content)
				if size > maxChunk && at >= chunkHeader && at < maxChunk {
					break
				}
			}
		}
	}
}

func TestASectionWithChunksOutOfPlaceIsAnError(t *testing.T) {
	content := noise(2 * maxChunk)
	chunks := slices.Collect(slices.Chunk(encodeSection(content), chunkHeader+maxChunk))
	first, second, end := chunks[0], chunks[1], chunks[2]
	expectDamage(t, "first lost", slices.Concat(second, end), content)
	expectDamage(t, "second lost", slices.Concat(first, end), content)
	expectDamage(t, "swapped", slices.Concat(second, first, end), content)
	expectDamage(t, "repeated", slices.Concat(first, first, second, end), content)
}

// flakyDisk fails one write, and takes all others.
type flakyDisk struct{ writes, failing int }

var errDisk = errors.New("the disk failed")

func (d *flakyDisk) Write(p []byte) (int, error) {
	if d.writes++; d.writes == d.failing {
		return 0, errDisk
	}
	return len(p), nil
}

func TestAFailedWriteIsReportedThoughLaterOnesSucceed(t *testing.T) {
	write := func(disk *flakyDisk) error {
		w := NewItemWriter(disk)
		w.Put(&Head{})
		w.Put(&OfferItem{Body: noise(2 * maxChunk)})
		return w.Close()
	}
	var sound flakyDisk
	if err := write(&sound); err != nil || sound.writes < 3 {
		t.Fatalf("a sound disk had %d writes, and %v", sound.writes, err)
	}
	for n := range sound.writes {
		if err := write(&flakyDisk{failing: n + 1}); !errors.Is(err, errDisk) {
			t.Errorf("write %d failed, and Close returned %v", n+1, err)
		}
	}
}

func TestASectionHasOnlyOneEncoding(t *testing.T) {
	var section bytes.Buffer
	w := NewSectionWriter(&section)
	for _, piece := range []string{"short ", "chunks"} {
		_, _ = w.Write([]byte(piece))
		w.flush()
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	expectDamage(t, "a short chunk in the middle", section.Bytes(), []byte("short "))
}
