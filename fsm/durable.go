package fsm

// Durable is a [Service], or an FSM given to raftonce.NewRaft, whose state is on disk. Its database
// keeps raftonce's sessions, keys and emissions too, as rows, so the two have one commit point.
// Package boltstate has one ready-made.
//
// A Durable has one open write transaction, which it begins when it first needs one. Apply, queries
// and these methods all use it, and only raftonce commits it, between entries. Calls never overlap,
// but they come from several goroutines. After a restart, the node applies just the entries that
// follow the last Commit.
//
// The rest of its methods follow these rules:
//
//   - Apply reports an error of the disk by panicking, since an error would be a reply. A query's
//     error stops nothing, so if that has cost the transaction, every later call must fail.
//   - Snapshot is called just after a Commit. Its view has the rows. That is written and closed
//     beside later calls, and must not hold up their commits.
//   - Restore is called just after a Commit too. It replaces state and rows together, so that a
//     crash leaves the old or the new. It may wait for a view that is still being written.
//
// An error stops the node. Close the database after the node, and roll back whatever is then open.
type Durable interface {
	// GetRow returns a row's value, or nil if there is none. It is not used after the next call.
	GetRow(key []byte) ([]byte, error)
	// PutRow sets a row, or deletes it if value is nil. It may keep both. Keys have 1 to 257 bytes, of any value.
	PutRow(key, value []byte) error
	// ScanRows gives each the rows from a key on, in the order of bytes.Compare, until it returns
	// false. each keeps nothing, and calls no other method.
	ScanRows(from []byte, each func(key, value []byte) bool) error
	// Commit ends the open transaction, if there is one. It is atomic, and returns when that is synced.
	Commit() error
}
