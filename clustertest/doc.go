// Package clustertest tests a raftonce service, from a unit test up to a cluster
// under faults. From the quickest to the most thorough:
//
//   - A [Driver] runs the service in a plain unit test, with a clock that the
//     test controls.
//   - [CheckService] checks that it is deterministic, and that its snapshots hold
//     all of its state.
//   - [CheckUpgrade] checks that one release of it can follow another.
//   - [Simulate] runs whole clusters under random faults and load, on a simulated
//     clock, network and disks, and checks the library's promises and yours.
//   - [Start] gives a test a [Cluster] on real raft, real files and loopback
//     sockets, in which it can kill, freeze, cut off, wipe, add and remove nodes,
//     cut their power, and delay, drop or repeat their messages.
//   - [Run] inflicts a random schedule of most of those faults under load, in real time.
package clustertest
