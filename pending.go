package raftonce

import (
	"context"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/client"
)

// Pending is a command that a client has accepted. It is safe for concurrent use.
type Pending client.Pending

// Wait returns the command's result, as [Client.Submit] does. It may be called
// again, or never.
func (p *Pending) Wait(ctx context.Context) ([]byte, error) {
	inner := (*client.Pending)(p)
	if !inner.Await(ctx) {
		return nil, &PendingError{Pending: p, err: ack.Unknown(ctx.Err())}
	}
	return inner.Result()
}

// Done is closed when Wait would return the command's final result at once.
func (p *Pending) Done() <-chan struct{} { return (*client.Pending)(p).Done() }
