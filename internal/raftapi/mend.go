package raftapi

import "github.com/hashicorp/raft"

// MendMark goes in the Peers of a request, which raft reads only with a snapshot of version 0. It says that the
// snapshot is to replace a follower's state, though that has the log.
const MendMark = "raftonce mend"

// Mends reports whether a request has [MendMark].
func Mends(req *raft.InstallSnapshotRequest) bool { return string(req.Peers) == MendMark }
