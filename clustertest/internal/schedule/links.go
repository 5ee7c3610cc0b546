package schedule

import (
	"fmt"
	"slices"

	"github.com/raftonce/raftonce/clustertest/internal/load"
	"github.com/raftonce/raftonce/clustertest/internal/network"
	"github.com/raftonce/raftonce/clustertest/internal/probe"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
	"github.com/raftonce/raftonce/clustertest/internal/watch"
)

// This file has the faults of the network.

// partition splits off the node, with up to half of the cluster, and now and then with
// some of the clients or all.
func partition(r *run, node string) (effect, error) {
	side := []string{node}
	for range r.detail.IntN(max(len(r.Rig.IDs())/2, 1)) {
		side = append(side, tempo.Pick(r.detail, r.Rig.IDs()...))
	}
	links := r.Rig.Border(side...)
	if share := tempo.Pick(r.detail, 0, 0, 0.5, 1); len(links) > 0 {
		for _, client := range slices.Concat(load.Hosts, probe.Hosts) {
			if r.detail.Float64() < share {
				side = append(side, client)
				links = append(links, slices.DeleteFunc(linksOf(r, client), func(l network.Link) bool {
					return slices.Contains(side, l.From) && slices.Contains(side, l.To)
				})...)
			}
		}
	}
	return cut(r, links, side...)
}

// cutOneWay makes the node deaf or mute, towards one other or towards all.
func cutOneWay(r *run, node string) (effect, error) {
	mute := r.detail.IntN(2) == 0
	links := slices.DeleteFunc(r.Rig.Border(node), func(l network.Link) bool { return (l.From == node) != mute })
	if len(links) > 0 && r.detail.IntN(2) == 0 {
		links = []network.Link{tempo.Pick(r.detail, links...)}
	}
	return cut(r, links, node)
}

func someClient(r *run) string {
	return tempo.Pick(r.detail, slices.Concat(load.Hosts, probe.Hosts)...)
}

// linksOf returns a client's links with every node, both ways.
func linksOf(r *run, client string) (links []network.Link) {
	for _, node := range r.Rig.IDs() {
		links = append(links, network.Link{From: client, To: node}, network.Link{From: node, To: client})
	}
	return links
}

// cutClient keeps a client's commands, or its acks, from getting through.
func cutClient(r *run, _ string) (effect, error) {
	host, mute := someClient(r), r.detail.IntN(2) == 0
	return cut(r, slices.DeleteFunc(linksOf(r, host), func(l network.Link) bool { return (l.From == host) != mute }), host)
}

func cut(r *run, links []network.Link, hosts ...string) (effect, error) {
	if len(links) == 0 {
		return effect{}, errSkipped
	}
	return effect{undo: func() error { return r.Rig.Mend(links...) }, troubles: out(hosts...)}, r.Rig.Cut(links...)
}

// impair harms the node's links with the other nodes, or now and then a client's links.
func impair(r *run, trouble watch.Trouble, how string, set func(s *network.State, l network.Link, on bool)) (effect, error) {
	links := r.Rig.Border(trouble.Host)
	if len(links) == 0 || r.detail.IntN(4) == 0 {
		trouble.Host = someClient(r)
		links = linksOf(r, trouble.Host)
	}
	// Undoing the one fault would undo the other, or leave a rate that the watch does not know.
	if slices.ContainsFunc(r.active, func(a active) bool { return len(a.troubles) > 0 && a.troubles[0].Harm == trouble.Harm }) {
		return effect{}, errSkipped
	}
	change := func(on bool, how string) error {
		r.Rig.Log.Printf("the links of %s %s", trouble.Host, how)
		return r.Rig.Change(func(s *network.State) {
			for _, l := range links {
				set(s, l, on)
			}
		})
	}
	return effect{undo: func() error { return change(false, "no longer "+how) }, troubles: []watch.Trouble{trouble}}, change(true, how)
}

func narrowLinks(r *run, node string) (effect, error) {
	rate := tempo.Between(r.detail, 32<<10, 1<<20)
	how := fmt.Sprintf("carry only %d KiB a second", rate>>10)
	return impair(r, watch.Trouble{Host: node, Harm: watch.Narrow, Rate: rate}, how, func(s *network.State, l network.Link, on bool) {
		if s.Narrow[l] = rate; !on {
			delete(s.Narrow, l)
		}
	})
}

func cutInsideRequests(r *run, node string) (effect, error) {
	return impair(r, watch.Trouble{Host: node, Harm: watch.Flaky}, "break inside requests", func(s *network.State, l network.Link, on bool) { s.Brittle[l] = on })
}

func frameNoise(r *run, _ string) (effect, error) {
	return noise(r, "frames", func(s *network.State) *bool { return &s.NoisyFrames })
}

func rpcNoise(r *run, _ string) (effect, error) {
	return noise(r, "RPCs", func(s *network.State) *bool { return &s.NoisyRPCs })
}

func noise(r *run, what string, flag func(*network.State) *bool) (effect, error) {
	if s := r.Rig.Net.State(); *flag(&s) {
		return effect{}, errSkipped
	}
	set := func(on bool) error {
		r.Rig.Log.Printf("noise on %s: %t", what, on)
		return r.Rig.Change(func(s *network.State) { *flag(s), s.Seed, s.Lateness = on, r.detail.Uint64(), r.Plan.Lateness })
	}
	return effect{undo: func() error { return set(false) }}, set(true)
}

func replayConnection(r *run, _ string) (effect, error) {
	if !r.Rig.Net.Replay(r.detail, heartbeats(r, 0.1, 4)) {
		return effect{}, errSkipped
	}
	r.Rig.Log.Printf("an old connection is played again")
	return effect{}, nil
}
