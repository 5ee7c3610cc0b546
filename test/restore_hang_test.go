package test

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

// earlierState takes a snapshot of three commands, and applies a fourth.
func earlierState(t *testing.T, leader *bubbleNode) (*raft.SnapshotMeta, io.Reader) {
	applyMany(t, leader, 3, 1)
	taken := leader.Raft().Snapshot()
	must(t, taken.Error())
	meta, content, err := taken.Open()
	must(t, err)
	defer func() { must(t, content.Close()) }()
	state, err := io.ReadAll(content)
	must(t, err)
	applyMany(t, leader, 1, 1)
	return meta, bytes.NewReader(state)
}

// The Restore cannot be lost with the lead. Raft's commit index does not say so, since the main loop that would raise it is waiting.
func TestLeaderWhoseDiskHangsGivesWayOnceTheOthersHaveItsRestore(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		old, first, second := b.roles()
		meta, state := earlierState(t, old)
		time.Sleep(heartbeatTimeout)
		second.service.restores.set(forever)
		old.disk.writes.set(forever)
		go func() { _ = old.Raft().Restore(meta, state, 0) }()
		time.Sleep(20 * heartbeatTimeout)
		if leader := first.Status().Leader; leader != old.id || !strings.Contains(old.log.String(), "cannot give way") {
			t.Fatalf("one follower has the Restore, and it says that %q leads", leader)
		}
		second.service.restores.set(0)
		b.within(10*heartbeatTimeout, "another to take over", func() bool {
			return first.Status().Leader != old.id && first.Ready() == nil && second.Ready() == nil
		})
		old.disk.writes.set(0)
		b.within(time.Minute, "all to be ready", b.allReady)
		for _, n := range b.nodes {
			if has := len(n.service.all()); has != 3 {
				t.Errorf("%s has %d commands, and the Restore 3", n.id, has)
			}
		}
	})
}

func TestLeaderThatIsStuckKeepsARestoreThatNobodyElseHas(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		leader, _, _ := b.roles()
		meta, state := earlierState(t, leader)
		download, source := io.Pipe()
		restored := make(chan error, 1)
		go func() { restored <- leader.Raft().Restore(meta, download, 0) }()
		release := make(chan struct{})
		go func() { _ = leader.ReadStale(func() { <-release }) }()
		time.Sleep(20 * heartbeatTimeout)
		close(release)
		_, err := io.Copy(source, state)
		must(t, errors.Join(err, source.Close(), <-restored))
		if !strings.Contains(leader.log.String(), "its Restore would be lost") {
			t.Error("it has not said why it keeps the lead")
		}
	})
}
