package raftonce

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/internal/telemetry"
)

func (n *Node) own(release func() error) { n.owned = append(n.owned, release) }

func (n *Node) release() (err error) {
	for _, release := range slices.Backward(n.owned) {
		err = errors.Join(err, release())
	}
	return err
}

// supervise reports metrics until the node is closed or cannot go on, and then
// stops it.
func (n *Node) supervise() {
	defer close(n.done)
	reporter := telemetry.NewReporter(n.id, n.machine)
	n.err = n.awaitEnd(reporter)
	if !errors.Is(n.err, ErrClosed) && n.machine.Err() == nil {
		n.log.Error("this node has stopped", "error", n.err)
	}
	if !n.server.Close() {
		n.log.Warn("stopping with entries in flight")
	}
	if errors.Is(n.err, errClosed) && n.member != nil {
		n.member.HandOver()
	}
	reporter.Report(telemetry.Health{SnapshotBytes: n.Status().SnapshotBytes}) // or the gauges would go on saying that it is ready
	n.closeErr = n.release()
}

func (n *Node) awaitEnd(reporter *telemetry.Reporter) error {
	var (
		fatal      <-chan error
		diskFailed <-chan struct{}
	)
	if n.member != nil {
		fatal, diskFailed = n.member.Fatal(), n.member.Disk.Failed()
	}
	ticker := time.NewTicker(telemetry.Interval)
	defer ticker.Stop()
	for {
		var cause error
		select {
		case <-ticker.C:
			reporter.Report(telemetry.Health{
				Ready: n.Ready() == nil, Leads: n.cluster.Leads(), SnapshotBytes: n.Status().SnapshotBytes,
			})
			continue
		case why := <-n.closing:
			return why
		case <-n.machine.Failed():
			return n.machine.Err()
		case cause = <-fatal:
		case <-diskFailed:
			cause = n.member.Disk.Err()
		case <-n.server.RaftGone():
			cause = raft.ErrRaftShutdown
		}
		return fmt.Errorf("raftonce: stopped: %w", cause)
	}
}
