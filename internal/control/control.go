// Package control carries the rare requests of peers and operators, as JSON in
// frames. A later release can add fields, and an earlier one will skip them.
package control

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/raftonce/raftonce/internal/tcp"
)

// The bounds of a frame, and of the wait for a request.
const (
	MaxRequest = 16 << 10
	MaxAnswer  = 4 << 20

	requestTimeout = 5 * time.Second
)

// Send writes v as one frame.
func Send[T any](link *tcp.Conn, v T) error {
	encoded, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return link.WriteFrames(tcp.AppendFrame(nil, func(b []byte) []byte { return append(b, encoded...) }))
}

// Fits returns an error if Accept would hang up on the request for its size.
func Fits[Request any](request Request) error {
	encoded, err := json.Marshal(request)
	if err == nil && len(encoded) > MaxRequest {
		err = fmt.Errorf("the request has %d bytes, and a node takes at most %d; a name, an ID or an address in it is too long", len(encoded), MaxRequest)
	}
	return err
}

// Receive reads a frame of up to limit bytes.
func Receive[T any](link *tcp.Conn, limit int) (v T, err error) {
	frame, err := link.ReadFrame(limit)
	if err == nil {
		err = json.Unmarshal(frame, &v)
	}
	return v, err
}

// Accept reads the one request of a connection, which has 5 seconds to send it.
func Accept[Request any](link *tcp.Conn) (request Request, err error) {
	if err := link.SetReadDeadline(time.Now().Add(requestTimeout)); err != nil {
		return request, err
	}
	return Receive[Request](link, MaxRequest)
}

// Call sends a request and waits for its answer. If ctx ends, it closes link.
func Call[Answer, Request any](ctx context.Context, link *tcp.Conn, request Request) (answer Answer, err error) {
	defer context.AfterFunc(ctx, func() { _ = link.Close() })()
	if err = Send(link, request); err == nil {
		answer, err = Receive[Answer](link, MaxAnswer)
	}
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return answer, err
}
