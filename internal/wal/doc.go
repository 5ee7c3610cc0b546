// Package wal is raft's log on disk. A write costs one pwrite and one fdatasync, and the two can
// be taken apart, so that a leader syncs while it replicates. docs/protocol.md has the bytes.
//
// The log is a run of numbered files, the segments. Each is an old one under a new name, or is
// filled with zeros ahead of small writes, so that a sync has no size and no blocks to record. Records are
// only ever added: to delete entries is to add a record that says so. A segment that is done with ends
// with a seal, and is removed once none of its entries is left.
//
// A power cut can lose, tear and reorder whatever was not synced. So each record says how far
// its segment had been synced when it was written: it vouches for the records before that. One more file, the
// voucher, does the same for the last records, and says where the log starts. Damage to anything
// that is vouched for is corruption. Any other is a torn tail, which nobody was told of.
//
// [Create] a log, or else [Read] one and then [Found.Resume] it.
package wal
