package raftapi

import "github.com/hashicorp/raft"

// Changes returns a channel that wakes its one reader when r's state, its leader or its
// followers have changed. Changes that it has not heard of yet count as one, so look at r
// itself. Raft's LeaderCh and NotifyCh would not do: they have one reader, and belong to the user.
func Changes(r *raft.Raft) (changes <-chan raft.Observation, stop func()) {
	woken := make(chan raft.Observation, 1)
	observer := raft.NewObserver(woken, false, func(o *raft.Observation) bool {
		switch o.Data.(type) {
		case raft.RaftState, raft.LeaderObservation, raft.PeerObservation:
			return true
		}
		return false
	})
	r.RegisterObserver(observer)
	return woken, func() { r.DeregisterObserver(observer) }
}
