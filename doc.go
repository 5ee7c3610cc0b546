// Package raftonce runs each command exactly once on hashicorp/raft.
//
// With raft alone, a write that fails during a failover may or may not have
// happened. Retry it and it may run twice; give up and it may be lost.
//
// Here a [Client] numbers its commands, and sends each one until it has an ack.
// The replicated state holds a session for the client, with the last number
// decided and the replies not yet collected. So whichever node leads can tell a
// retry from a new command, and answers it with the first reply. An ack is sent
// only after a quorum has the command on disk and the [Service] has applied it.
//
//	node, err := raftonce.Start(raftonce.Config{ID: "a", Addr: addr, Dir: dir, Peers: peers, Service: service})
//	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: addrs})
//	reply, err := client.Submit(ctx, cmd)
//
// Write no retry loop. An error of Submit is exactly one of three:
//
//   - [ErrNotApplied]: the command has not run, and never will.
//   - [ErrUnknownOutcome]: it may have run. If only your context ended, wait
//     again on the [PendingError]'s Pending.
//   - a [*ServiceError]: it ran, and the service returned an error.
//
// A program that runs its own raft uses [NewRaft] and [Node.Propose] instead. A service whose
// state is on disk is a [Durable]. Package typed gives commands Go types, and package web puts them on HTTP. Packages dedup, session and ack hold the idea, and can be used
// without the rest.
//
// What a service emits through its [Context] waits in the replicated state too,
// and so survives failovers and replays. Offers, timers, events and messages on
// links to other clusters arrive once, and effects at least once.
package raftonce
