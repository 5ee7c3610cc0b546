package fsm

import (
	"io"
	"log/slog"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/replica"
)

// Wrap adds idempotency keys and sessions to an FSM that you already have. raftonce.NewRaft
// calls it for you. Otherwise give the result to raft.NewRaft as it is, with nothing
// around it, and then to raftonce.Attach. It is a raft.BatchingFSM or a
// raft.ConfigurationStore if inner is.
//
// The inner FSM sees each command verbatim in Log.Data, one to an entry, and
// never sees a retry. Entries that did not come through raftonce pass through.
// Until Node.Enable, log and snapshots are just as they would be without Wrap.
//
// A response is stored once ApplyBatch has returned, and batches are cut
// differently on each node: so later entries must not change it, as they would a
// pointer into the FSM's state.
//
// The tables of keys and sessions are kept in memory and in snapshots, so an FSM
// that keeps its state on disk (NoSnapshotRestoreOnStart) must be a [Durable], and start
// through raftonce.NewRaft. If inner panics on an entry, or cannot restore, the wrapper applies nothing more, and the
// attached Node shuts raft down.
func Wrap(inner raft.FSM, opts ...WrapOption) raft.FSM {
	o := wrapOptions{replica.WrapConfig{Inner: inner}}
	for _, opt := range opts {
		opt(&o)
	}
	if o.Log == nil {
		o.Log = slog.Default()
	}
	return replica.Wrap(o.WrapConfig)
}

// WrapOption configures [Wrap]. All nodes must use the same codec.
type WrapOption func(*wrapOptions)

type wrapOptions struct{ replica.WrapConfig }

// Codec stores a wrapped FSM's responses, so that a retry can get the first one.
// Both methods may be called concurrently.
type Codec interface {
	// Encode must be deterministic, errors included. It never sees nil. If it
	// refuses a []byte or an error, that is stored as it is without a codec.
	Encode(response any) ([]byte, error)
	// Decode is the inverse of Encode.
	Decode(stored []byte) (any, error)
}

// WithCodec lets the inner FSM return more than nil, []byte and error. Without
// a codec, an error that is replayed keeps its text but not its type.
func WithCodec(codec Codec) WrapOption {
	return func(o *wrapOptions) { o.Codec = codec }
}

// WithSkipped calls skipped for each command entry that the inner FSM will not
// see: a retry, or the library's bookkeeping. It is called in the log's order,
// where Apply would have been. Use it if you track the applied index.
func WithSkipped(skipped func(index uint64)) WrapOption {
	return func(o *wrapOptions) { o.Skipped = skipped }
}

// WithLogger names the logger that hears why the wrapper has stopped. The
// default is slog.Default.
func WithLogger(log *slog.Logger) WrapOption {
	return func(o *wrapOptions) { o.Log = log }
}

// InnerSnapshot returns what the inner FSM wrote of a snapshot, for tools that
// read snapshots. It takes a plain snapshot too.
func InnerSnapshot(snapshot io.Reader) (io.Reader, error) { return replica.InnerSnapshot(snapshot) }
