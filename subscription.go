package raftonce

import (
	"context"

	"github.com/raftonce/raftonce/internal/client"
)

// Subscription is a stream of the events that services send to one session:
// each once and in order, across reconnects and failovers. It is safe for
// concurrent use.
type Subscription client.Subscription

// Subscribe starts the session's subscription, after the commands accepted so
// far. Services can send it events from then on. ctx bounds only this call. A
// client has one subscription at a time.
func (c *Client) Subscribe(ctx context.Context) (*Subscription, error) {
	s, err := c.c.Subscribe(ctx)
	return (*Subscription)(s), err
}

// Events returns the events. Each stays in the cluster until it has been received
// from this channel. The channel is closed when the subscription has ended.
func (s *Subscription) Events() <-chan []byte { return (*client.Subscription)(s).Events() }

// Err is nil until Events is closed, and then says why: [ErrFellBehind],
// [ErrClosed], or the cause of the session's end.
func (s *Subscription) Err() error { return (*client.Subscription)(s).Err() }

// Close ends the subscription, and drops the events not yet received. It does
// not wait for the cluster.
func (s *Subscription) Close() { (*client.Subscription)(s).Close() }
