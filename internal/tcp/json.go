package tcp

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// The rare requests of peers and operators are JSON in frames. A later release can add
// fields, and an earlier one will skip them.

// The bounds of a frame, and of the wait for a request.
const (
	MaxRequest = 16 << 10
	MaxAnswer  = 4 << 20

	requestTimeout = 5 * time.Second
)

// SendJSON writes v as one frame.
func SendJSON[T any](link *Conn, v T) error {
	encoded, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return link.WriteFrames(AppendFrame(nil, func(b []byte) []byte { return append(b, encoded...) }))
}

// CheckRequest returns an error if AcceptRequest would hang up on the request for its size.
func CheckRequest[Request any](request Request) error {
	encoded, err := json.Marshal(request)
	if err == nil && len(encoded) > MaxRequest {
		err = fmt.Errorf("the request has %d bytes, and a node takes at most %d; a name, an ID or an address in it is too long", len(encoded), MaxRequest)
	}
	return err
}

// ReceiveJSON reads a frame of up to limit bytes.
func ReceiveJSON[T any](link *Conn, limit int) (v T, err error) {
	frame, err := link.ReadFrame(limit)
	if err == nil {
		err = json.Unmarshal(frame, &v)
	}
	return v, err
}

// AcceptRequest reads the one request of a connection, which has 5 seconds to send it.
func AcceptRequest[Request any](link *Conn) (request Request, err error) {
	if err := link.SetReadDeadline(time.Now().Add(requestTimeout)); err != nil {
		return request, err
	}
	return ReceiveJSON[Request](link, MaxRequest)
}

// CallJSON sends a request and waits for its answer. If ctx ends, it closes link.
func CallJSON[Answer, Request any](ctx context.Context, link *Conn, request Request) (answer Answer, err error) {
	defer context.AfterFunc(ctx, func() { _ = link.Close() })()
	if err = SendJSON(link, request); err == nil {
		answer, err = ReceiveJSON[Answer](link, MaxAnswer)
	}
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return answer, err
}
