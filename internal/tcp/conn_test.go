package tcp_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"slices"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
)

const frameLimit = 1 << 20

// incoming is a connection whose reads the test decides.
type incoming struct {
	net.Conn
	r io.Reader
}

func (c incoming) Read(p []byte) (int, error) { return c.r.Read(p) }

// arriving returns a connection on which no read spans two pieces.
func arriving(pieces ...[]byte) *tcp.Conn {
	var readers []io.Reader
	for _, piece := range pieces {
		readers = append(readers, bytes.NewReader(piece))
	}
	return tcp.NewConn(incoming{r: io.MultiReader(readers...)})
}

func framed(contents ...[]byte) (stream []byte) {
	for _, content := range contents {
		stream = tcp.AppendFrame(stream, func(b []byte) []byte { return append(b, content...) })
	}
	return stream
}

func noise(sizes ...int) (contents [][]byte) {
	source := rand.NewChaCha8([32]byte{})
	for _, size := range sizes {
		content := make([]byte, size)
		_, _ = source.Read(content)
		contents = append(contents, content)
	}
	return contents
}

// expectFrames compares only after the last read, so that frames which share
// memory show.
func expectFrames(t *testing.T, c *tcp.Conn, want [][]byte) {
	t.Helper()
	var got [][]byte
	for range want {
		frame, err := c.ReadFrame(frameLimit)
		check(t, err)
		clear(frame[len(frame):cap(frame)])
		got = append(got, frame)
	}
	if _, err := c.ReadFrame(frameLimit); !errors.Is(err, io.EOF) {
		t.Errorf("after the last frame: %v", err)
	}
	for i := range want {
		if !bytes.Equal(got[i], want[i]) {
			t.Fatalf("frame %d has %d bytes, %.8x; want %d, %.8x", i, len(got[i]), got[i], len(want[i]), want[i])
		}
	}
}

func TestFramesArriveWholeAByteAtATime(t *testing.T) {
	want := noise(1, 0, 300, 5000, 0, 2)
	expectFrames(t, tcp.NewConn(incoming{r: iotest.OneByteReader(bytes.NewReader(framed(want...)))}), want)
}

func TestAHundredFramesInOneReadEachKeepTheirOwnBytes(t *testing.T) {
	want := noise(slices.Repeat([]int{20}, 200)...)
	expectFrames(t, arriving(framed(want[:100]...), framed(want[100:]...)), want)
}

func TestTheEndOfALargeFrameArrivesTogetherWithSmallOnes(t *testing.T) {
	want := noise(frameLimit, 3, 0, 40)
	stream := framed(want...)
	expectFrames(t, arriving(stream[:frameLimit-5], stream[frameLimit-5:]), want)
}

func TestFramesArriveWholeWhereverTheStreamIsCut(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			sizes := make([]int, 20)
			for i := range sizes {
				sizes[i] = rng.IntN(1 << rng.IntN(19))
			}
			want := noise(sizes...)
			var pieces [][]byte
			for stream := framed(want...); len(stream) > 0; {
				n := min(len(stream), 1+rng.IntN(1<<rng.IntN(16)))
				pieces, stream = append(pieces, stream[:n]), stream[n:]
			}
			expectFrames(t, arriving(pieces...), want)
		})
	}
}

func TestAStreamThatEndsInsideAFrameIsNoCleanEnd(t *testing.T) {
	stream := framed([]byte("content"))
	for n := 1; n < len(stream); n++ {
		if frame, err := arriving(stream[:n]).ReadFrame(frameLimit); !errors.Is(err, io.ErrUnexpectedEOF) || frame != nil {
			t.Errorf("cut at %d: got %q, %v", n, frame, err)
		}
	}
}

func TestAHugeClaimedLengthAllocatesLittle(t *testing.T) {
	const limit = 1 << 30
	for claimed, want := range map[uint32]error{
		limit:          io.ErrUnexpectedEOF,
		limit + 1:      tcp.ErrFrameTooLarge,
		math.MaxUint32: tcp.ErrFrameTooLarge,
	} {
		c := arriving(binary.BigEndian.AppendUint32(nil, claimed), []byte("and no more"))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := c.ReadFrame(limit)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, want) || allocated > 1<<20 {
			t.Errorf("a claim of %d bytes allocated %d, and gave %v; want %v", claimed, allocated, err, want)
		}
	}
}

func TestASlowReaderSlowsTheWriterAndOneThatStopsFailsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer func() { check(t, errors.Join(near.Close(), far.Close())) }()
		stream := framed(noise(frameLimit)...)
		written := make(chan error, 1)
		write := func() { written <- tcp.NewConn(near).WriteFrames(stream) }

		go write()
		for piece := range slices.Chunk(make([]byte, len(stream)), 64<<10) {
			time.Sleep(2 * time.Second) // on the test's own clock; in all, far more than one timeout
			if len(written) > 0 {
				t.Fatalf("the write returned before it was read: %v", <-written)
			}
			_, err := io.ReadFull(far, piece)
			check(t, err)
		}
		check(t, harness.Receive(t, "the slow write", written))

		go write()
		if err := harness.Receive(t, "the unread write", written); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}
