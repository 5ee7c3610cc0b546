package member

import (
	"testing"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/storage"
)

func lineageOf(cluster byte, ancestors ...byte) storage.Lineage {
	l := storage.Lineage{Cluster: uuid.UUID{cluster}}
	for _, ancestor := range ancestors {
		l.Ancestors = append(l.Ancestors, uuid.UUID{ancestor})
	}
	return l
}

func TestNewcomerJoinsTheClusterOfMostPeersAndNoneThatWasGivenUp(t *testing.T) {
	for story, test := range map[string]struct {
		peers []storage.Lineage
		want  byte // 0 for none
	}{
		"all agree":                       {[]storage.Lineage{lineageOf(1), lineageOf(1)}, 1},
		"one is of another cluster":       {[]storage.Lineage{lineageOf(2), lineageOf(1), lineageOf(1)}, 1},
		"they are split":                  {[]storage.Lineage{lineageOf(1), lineageOf(2)}, 0},
		"one was restored from the rest":  {[]storage.Lineage{lineageOf(1), lineageOf(1), lineageOf(2, 1)}, 2},
		"two were restored from the same": {[]storage.Lineage{lineageOf(1), lineageOf(2, 1), lineageOf(3, 1)}, 0},
	} {
		var peers []Profile
		for _, l := range test.peers {
			peers = append(peers, Profile{Lineage: l})
		}
		if got, err := chooseCluster(peers); got.Cluster[0] != test.want || (err == nil) != (test.want != 0) {
			t.Errorf("%s: chose %d, with the error %v; want %d", story, got.Cluster[0], err, test.want)
		}
	}
}

func TestOnlyClustersThatBranchedFromOneAreRivals(t *testing.T) {
	restored := lineageOf(2, 1)
	for want, others := range map[bool][]storage.Lineage{
		true:  {lineageOf(3, 1), lineageOf(4, 3, 1)},
		false: {lineageOf(1), lineageOf(2, 1), lineageOf(3, 2, 1), lineageOf(9, 8)},
	} {
		for _, other := range others {
			if areRivals(restored, other) != want || areRivals(other, restored) != want {
				t.Errorf("with %v: want %t, both ways round", other, want)
			}
		}
	}
}
