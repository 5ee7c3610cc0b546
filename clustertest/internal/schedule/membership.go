package schedule

import "slices"

// A node that was wiped or added has no vote until it is ready, and needs a
// leader to get one. So one joins at a time, and meanwhile the other voters stay
// a quorum by themselves.

// noteJoined forgets the joiner once it is ready.
func (r *run) noteJoined() {
	if r.joiner != "" && r.Rig.Ready(r.joiner) == nil {
		r.joiner = ""
	}
}

// whole reports whether every node is a voter, and none is taken out.
func (r *run) whole() bool {
	return r.joiner == "" && !r.outage() && r.Rig.Leading() != ""
}

func (r *run) outage() bool {
	return slices.ContainsFunc(r.active, func(a active) bool { return a.heavy })
}

// canSpare reports whether a quorum is left without that many nodes.
func (r *run) canSpare(nodes int) bool {
	all := len(r.Rig.IDs())
	return all-nodes > all/2
}

func (r *run) wipe(node string) (func() error, error) {
	if !r.whole() || !r.canSpare(1) {
		return nil, errSkipped
	}
	r.joiner = node
	return func() error { return r.Rig.Start(node) }, r.Rig.Wipe(node)
}

// grow and shrink keep the cluster at its first size, or one above.
func (r *run) grow(string) (_ func() error, err error) {
	if !r.whole() || len(r.Rig.IDs()) > r.size {
		return nil, errSkipped
	}
	r.joiner, err = r.Rig.Add()
	return nil, err
}

func (r *run) shrink(node string) (func() error, error) {
	// It waits for its change to commit, and noise could not end meanwhile.
	if !r.whole() || len(r.Rig.IDs()) <= r.size || r.Rig.Net.State().NoisyRPCs {
		return nil, errSkipped
	}
	return nil, r.Rig.Remove(node)
}
