package main

import (
	"fmt"
	"reflect"
)

// counts is what one service has seen.
type counts struct{ beats, acks, duplicates, gaps uint64 }

func (s state) counts() counts {
	c := counts{beats: s.Beats}
	for _, beats := range s.Checker.Beats {
		c.duplicates += beats.Duplicates
		c.gaps += beats.Gaps
	}
	for _, acks := range s.Checker.Acks {
		c.acks += acks.Arrived
		c.duplicates += acks.Duplicates
		c.gaps += acks.Gaps
	}
	return c
}

// A summary is the verdict on a run.
type summary struct {
	counts
	kills  int
	lost   uint64 // beats acked to the client, and acks offered, that a service never got
	differ bool
}

// summarize judges the replicas' final reports, given that the client had its
// first acked beats confirmed. Each count is the highest of any service on any
// replica: all nine see the same messages, so a sum would count a fault nine times.
func summarize(reports []report, client uint32, acked uint64, kills int) summary {
	sum := summary{kills: kills}
	for _, r := range reports {
		sum.differ = sum.differ || !reflect.DeepEqual(r.Services, reports[0].Services)
		for _, s := range r.Services {
			c := s.counts()
			sum.beats = max(sum.beats, c.beats)
			sum.acks = max(sum.acks, c.acks)
			sum.duplicates = max(sum.duplicates, c.duplicates)
			sum.gaps = max(sum.gaps, c.gaps)

			beats := s.Checker.Beats[client]
			lost := beats.lost(acked)
			for id, acks := range s.Checker.Acks {
				lost += acks.lost(r.Services[id].Beats)
			}
			sum.lost = max(sum.lost, lost)
		}
	}
	return sum
}

func (s summary) faulty() bool {
	return s.duplicates > 0 || s.gaps > 0 || s.lost > 0 || s.differ
}

func (s summary) String() string {
	replicas := "identical"
	if s.differ {
		replicas = "differ"
	}
	return fmt.Sprintf("beats=%d acks=%d kills=%d duplicates=%d gaps=%d lost=%d replicas=%s",
		s.beats, s.acks, s.kills, s.duplicates, s.gaps, s.lost, replicas)
}
