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

// Replayed reports whether the command's key had run before, so that its result is that of the first run. It is
// false until Done is closed. Before the log is at format 2, it may be false too if the command had to be sent again.
func (p *Pending) Replayed() bool { return (*client.Pending)(p).Replayed() }
