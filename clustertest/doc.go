// Package clustertest tests a raftonce service under faults.
//
// [Start] gives a test a cluster on real raft, real Bolt files and loopback
// sockets, in which it can kill, freeze and cut off nodes, and delay, drop or
// repeat their messages.
package clustertest
