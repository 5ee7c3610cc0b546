// Package test has no code. It holds the tests of raftonce as a whole, on real
// raft, files and loopback sockets, and the golden files of its formats.
package test
