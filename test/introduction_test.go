package test

import (
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce/internal/storage"
)

// The voter has stored the first admission. Its disk hangs only as it stores a second.
func TestNewcomerTakesThePlaceOfAVoterWhoseDiskHangsAfterItStoredItsAdmission(t *testing.T) {
	var fatal atomic.Pointer[slowStore]
	inBubble(t, onOneDisk(&fatal), func(t *testing.T, b *bubble) {
		leader, hung, lost := b.roles()
		must(t, lost.Close())
		b.configure = nil // only the logs of newcomers hang
		newcomer := newBubbleNode(t, lost.id)
		newcomer.disk.writes.set(forever) // a long catch-up
		b.put(newcomer)
		time.Sleep(5 * time.Second)
		if !hasStored(hung, newcomer.id) {
			t.Fatal("the voter has not stored the first admission")
		}
		fatal.Store(hung.disk)
		b.add("n4").disk.writes.set(forever)
		b.within(time.Minute, "its disk to hang", func() bool { return fatal.Load() == nil })
		time.Sleep(time.Second)
		newcomer.disk.writes.set(0)
		b.within(2*time.Minute, "it to join", func() bool { return newcomer.Ready() == nil })
		applyMany(t, leader, 1, 1)
	})
}

// A request has room for six admissions of such IDs.
func TestVoterStoresAnAdmissionThatLaterOnesCrowdOutOfARequest(t *testing.T) {
	walls := newWalls()
	inBubble(t, walls.configure, func(t *testing.T, b *bubble) {
		leader, voter, lost := b.roles()
		time.Sleep(5 * heartbeatTimeout)
		must(t, lost.Close())
		walls.bar(voter, leader, lost)
		newcomer := b.add(lost.id)
		time.Sleep(2 * time.Second)
		for _, letter := range "abcdefg" {
			n := newBubbleNode(t, strings.Repeat(string(letter), 220))
			n.disk.writes.set(forever)
			walls.bar(voter, n)
			b.put(n)
			time.Sleep(time.Second)
		}
		walls.mu.Lock()
		delete(walls.cut, [2]string{leader.id, voter.Addr()})
		walls.mu.Unlock()
		b.within(time.Minute, "it to join", func() bool { return newcomer.Ready() == nil })
		if !hasStored(voter, newcomer.id) {
			t.Error("the newcomer votes, and only one of the other two has stored its admission")
		}
	})
}

// hasStored reports whether n has any admission of that ID on its disk.
func hasStored(n *bubbleNode, id string) bool {
	var identity storage.Identity
	stored, err := n.disk.Get([]byte(storage.IdentityKey))
	return err == nil && json.Unmarshal(stored, &identity) == nil && identity.Successors[id] > 0
}
