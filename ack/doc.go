// Package ack answers one question: what became of my command?
//
// A command that has no reply has met one of three fates, and a caller must tell them apart:
//
//   - [ErrNotApplied]: it has not run, and never will. Submitting it anew is safe.
//   - [ErrUnknownOutcome]: it may have run. Submitting it anew could run it twice.
//   - a [*ServiceError]: it ran, and failed.
//
// [Classify] says which of the first two an error of hashicorp/raft means. Most mean the
// second, and that is the trouble which sessions end: a command that keeps its session and
// its number can be sent again and again, and runs once.
//
// So a client keeps its commands in a [Queue], which numbers them and holds each until its
// ack: the reply, sent after the command has committed. The outcome stays unknown only if
// the session ends first. Package session has the state machine's half, and examples/ownfsm
// puts the two together.
//
// The package has no goroutine, lock, clock or I/O.
package ack
