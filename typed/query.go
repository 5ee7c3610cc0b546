package typed

import (
	"context"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/ack"
)

// Query describes reads of type Q, whose answers are of type R. It is safe for
// concurrent use.
type Query[Q, R any] struct {
	envelope[Q]
}

// NewQuery declares a query. The name has 1 to 255 bytes.
func NewQuery[Q, R any](name string) Query[Q, R] {
	mustStore[R](name)
	return Query[Q, R]{newEnvelope[Q](name)}
}

// Ask is [raftonce.Client.Query] with types.
func (q Query[Q, R]) Ask(ctx context.Context, client *raftonce.Client, query Q) (R, error) {
	encoded, err := q.Encode(query)
	if err != nil {
		return q.Reply(nil, ack.NotApplied(err))
	}
	return q.Reply(client.Query(ctx, encoded))
}

// Encode returns the bytes of a query, for calls that take bytes.
func (q Query[Q, R]) Encode(query Q) ([]byte, error) { return q.seal(&query) }

// Reply decodes the result of a call that returns bytes. It passes an error on.
func (q Query[Q, R]) Reply(reply []byte, err error) (R, error) {
	return decodeReply[R](q.name, reply, err)
}
