package main

import (
	"hash/crc32"
	"maps"
	"slices"
)

// A checker expects each client's beats, and each service's acks, to arrive
// as 1, 2, 3 and so on.
type checker struct {
	Beats  map[uint32]sequence // by client
	Acks   [serviceCount]sequence
	Digest uint32 // of every message in order, so that equal counts cannot hide a different history
}

func (c *checker) see(m message) {
	c.Digest = crc32.Update(c.Digest, crc32.IEEETable, m.encode())
	if m.typ != typeBeat {
		c.Acks[m.typ].see(m.number)
		return
	}
	if c.Beats == nil {
		c.Beats = make(map[uint32]sequence)
	}
	beats := c.Beats[m.client]
	beats.see(m.number)
	c.Beats[m.client] = beats
}

func (c checker) clone() checker {
	c.Beats = maps.Clone(c.Beats)
	return c
}

// A sequence is what has arrived from one sender.
type sequence struct {
	Last       uint64 // the highest number
	Arrived    uint64 // messages, duplicates included
	Duplicates uint64 // messages whose number had arrived before
	Gaps       uint64 // numbers that were skipped, even if they came later
	Missing    []span // skipped and not come since; never changed in place, so copies may share it
}

// A span is the numbers from First through Last.
type span struct{ First, Last uint64 }

func (s *sequence) see(n uint64) {
	s.Arrived++
	if n > s.Last {
		if skipped := n - s.Last - 1; skipped > 0 {
			s.Gaps += skipped
			s.Missing = slices.Concat(s.Missing, []span{{s.Last + 1, n - 1}})
		}
		s.Last = n
		return
	}
	i := slices.IndexFunc(s.Missing, func(m span) bool { return m.First <= n && n <= m.Last })
	if i < 0 {
		s.Duplicates++
		return
	}
	var rest []span
	if first := s.Missing[i].First; first < n {
		rest = append(rest, span{first, n - 1})
	}
	if last := s.Missing[i].Last; n < last {
		rest = append(rest, span{n + 1, last})
	}
	s.Missing = slices.Concat(s.Missing[:i], rest, s.Missing[i+1:])
}

// lost counts the numbers from 1 through n that never arrived.
func (s *sequence) lost(n uint64) uint64 {
	lost := n - min(n, s.Last)
	for _, m := range s.Missing {
		if m.First <= n {
			lost += min(m.Last, n) - m.First + 1
		}
	}
	return lost
}
