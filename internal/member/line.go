package member

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"github.com/hashicorp/raft"
)

// This file is the calling side of the protocol of raft's NetworkTransport. Raft's own
// gives a whole request one deadline, and reports a timeout like any other failure.

// The first byte of a request.
const (
	kindAppendEntries byte = iota
	kindRequestVote
	kindInstallSnapshot
	kindTimeoutNow
	kindRequestPreVote
)

// stride is how much of a request must get through within each patience.
const stride = 128 << 10

var (
	errUnreachable = errors.New("unreachable")
	errSilent      = errors.New("no answer in time")
	errBroken      = errors.New("the connection broke")
)

// call is one request, and where its answer goes.
type call struct {
	to                raft.Server
	kind              byte
	request, response raft.WithRPCHeader
	content           io.Reader // of a snapshot

	patience time.Duration     // for each stride, and for the answer
	leeway   time.Duration     // if it is longer, for the answer
	moved    func(strides int) // if not nil, is told of each but the first as it is written; a part counts as one
}

// line is a connection that carries one call at a time, which is what keeps a late
// vote out of a later election.
type line struct {
	link    net.Conn
	ctx     context.Context // of the transport
	release func() bool
	out     *bufio.Writer
	encoder *codec.Encoder
	decoder *codec.Decoder

	call    *call
	written int       // of the call
	failure error     // the codec hides the errors that it meets
	idle    time.Time // since when, in the pool
}

var msgpack = new(codec.MsgpackHandle)

func newLine(ctx context.Context, link net.Conn) *line {
	l := &line{link: link, ctx: ctx, release: context.AfterFunc(ctx, func() { _ = link.Close() })}
	l.out = bufio.NewWriterSize(l, stride)
	l.encoder, l.decoder = codec.NewEncoder(l.out, msgpack), codec.NewDecoder(bufio.NewReader(l), msgpack)
	return l
}

func (l *line) close() {
	l.release()
	_ = l.link.Close()
}

// carry makes a call. refusal is the other side's own error, after which the line is still sound.
func (l *line) carry(c *call) (refusal string, err error) {
	l.call, l.written = c, 0
	defer func() { l.call = nil }()
	if err = l.send(c); err == nil {
		_ = l.link.SetReadDeadline(time.Now().Add(max(c.patience, c.leeway))) // if this fails, so does the read
		if err = l.decoder.Decode(&refusal); err == nil {
			err = l.decoder.Decode(c.response)
		}
	}
	switch {
	case err == nil || l.failure == nil:
		return refusal, err
	case errors.Is(l.failure, os.ErrDeadlineExceeded):
		return "", fmt.Errorf("%w: %w", errSilent, l.failure)
	}
	return "", fmt.Errorf("%w: %w", errBroken, l.failure)
}

func (l *line) send(c *call) error {
	_ = l.out.WriteByte(c.kind) // Flush reports it
	if err := l.encoder.Encode(c.request); err != nil {
		return err
	}
	if c.content != nil {
		if _, err := io.Copy(l.out, c.content); err != nil {
			return err
		}
	}
	return l.out.Flush()
}

// Write fails from the moment that the transport closes, which closes connections only soon after.
func (l *line) Write(p []byte) (written int, _ error) {
	for part := range slices.Chunk(p, stride) {
		if l.failure = l.ctx.Err(); l.failure != nil {
			return written, l.failure
		}
		_ = l.link.SetWriteDeadline(time.Now().Add(l.call.patience)) // if this fails, so does the write
		n, err := l.link.Write(part)
		if written, l.failure = written+n, err; err != nil {
			return written, err
		}
		if l.written += n; l.written > stride && l.call.moved != nil {
			l.call.moved((l.written + stride - 1) / stride)
		}
	}
	return written, nil
}

func (l *line) Read(p []byte) (n int, _ error) {
	n, l.failure = l.link.Read(p)
	return n, l.failure
}
