package typed

import "github.com/raftonce/raftonce"

// Handlers is a service but for its state, which it is given with each call. It is for a
// state on disk, where S is the database's transaction: package boltstate takes a
// Handlers[bbolt.Tx]. For a state in memory, use [NewService].
type Handlers[S any] struct {
	commands   byName[S, *raftonce.Context]
	queries    byName[S, *raftonce.QueryContext]
	opened     []versioned[func(*S, *raftonce.Context, raftonce.Session)]
	ended      []versioned[func(*S, *raftonce.Context, raftonce.Session, raftonce.EndReason)]
	migrations []versioned[func(*S, *raftonce.Context)] // by version
}

// NewHandlers gathers handlers.
func NewHandlers[S any](with ...Handler[S]) *Handlers[S] {
	h := &Handlers[S]{commands: byName[S, *raftonce.Context]{}, queries: byName[S, *raftonce.QueryContext]{}}
	for _, handler := range with {
		handler.add(h, handler.terms)
	}
	return h
}

// Apply gives a command to its handler.
func (h *Handlers[S]) Apply(state *S, c *raftonce.Context, cmd []byte) ([]byte, error) {
	return h.commands.call(state, c, cmd)
}

// Query gives a query to its handler.
func (h *Handlers[S]) Query(state *S, c *raftonce.QueryContext, query []byte) ([]byte, error) {
	if len(h.queries) == 0 {
		return nil, raftonce.ErrNoQuerier
	}
	return h.queries.call(state, c, query)
}

// SessionOpened calls those from [OnSessionOpened].
func (h *Handlers[S]) SessionOpened(state *S, c *raftonce.Context, session raftonce.Session) {
	for _, handler := range h.opened {
		if handler.since == 0 || handler.since <= c.Version() {
			handler.call(state, c, session)
		}
	}
}

// SessionEnded calls those from [OnSessionEnded].
func (h *Handlers[S]) SessionEnded(state *S, c *raftonce.Context, session raftonce.Session, why raftonce.EndReason) {
	for _, handler := range h.ended {
		if handler.since == 0 || handler.since <= c.Version() {
			handler.call(state, c, session, why)
		}
	}
}

// VersionRaised calls those from [OnUpgrade] that are due.
func (h *Handlers[S]) VersionRaised(state *S, c *raftonce.Context, from uint64) {
	for _, migration := range h.migrations {
		if from < migration.since && migration.since <= c.Version() {
			migration.call(state, c)
		}
	}
}
