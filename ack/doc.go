// Package ack answers one question: what became of my command?
//
// A command that fails has one of three outcomes, and a caller must tell them apart:
//
//   - [ErrNotApplied]: it has not run, and never will. Submitting it anew is safe.
//   - [ErrUnknownOutcome]: it may have run. Submitting it anew could run it twice.
//   - a [*ServiceError]: it ran, and failed.
//
// [Classify] says which of the first two an error of hashicorp/raft means, for one attempt.
// Most mean the second. Sessions solve that: a command that keeps its session and its number
// can be sent again and again, and runs once.
//
// So a client keeps its commands in a [Queue], which numbers them and holds each until its
// ack: the reply, sent after the command has committed. The outcome stays unknown only if
// the session ends first. Package session has the state machine's half, and examples/ownfsm
// puts the two together.
//
// The package has no goroutine, lock, clock or I/O.
package ack
