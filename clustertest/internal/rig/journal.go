package rig

import (
	"fmt"
	"sync"
)

// A reporter hears what a node does, as it happens.
type reporter interface {
	led(id string, term uint64)
	hashed(id string, index, hash uint64)
	diverged(id string, index uint64)
	broke(id string, err error)
}

// How far back the journal remembers.
const (
	keptTerms   = 1 << 10
	keptEntries = 1 << 15
)

// Journal checks what nodes report against what others have. It is safe for
// concurrent use.
type Journal struct {
	log *Log

	mu         sync.Mutex
	terms      []claim // by term, modulo keptTerms
	entries    []claim // by index, modulo keptEntries
	latest     claim   // of the highest term
	changes    int
	twoLeaders error
	differsAt  uint64
	difference error
	divergence error
	failure    error
	broken     error
}

type claim struct {
	id       string
	at, hash uint64
}

func newJournal(log *Log) *Journal {
	return &Journal{log: log, terms: make([]claim, keptTerms), entries: make([]claim, keptEntries)}
}

// forget is for a new cluster, which has terms and indexes of the old one again.
func (j *Journal) forget() {
	j.mu.Lock()
	defer j.mu.Unlock()
	clear(j.terms)
	clear(j.entries)
	j.latest.at = 0
}

func (j *Journal) led(id string, term uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	first := &j.terms[term%keptTerms]
	switch {
	case first.at < term:
		*first = claim{id: id, at: term}
	case first.at == term && first.id != id && j.twoLeaders == nil:
		j.twoLeaders = fmt.Errorf("term %d had two leaders: %s and %s", term, first.id, id)
	}
	if term > j.latest.at {
		if j.latest.id != "" && j.latest.id != id {
			j.changes++
		}
		j.latest = claim{id: id, at: term}
		j.log.Printf("%s leads term %d", id, term)
	}
}

func (j *Journal) hashed(id string, index, hash uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	first := &j.entries[index%keptEntries]
	switch {
	case first.at < index:
		*first = claim{id, index, hash}
	case first.at == index && first.hash != hash && (j.difference == nil || index < j.differsAt):
		if id == first.id {
			id += " after a restart"
		}
		j.differsAt = index
		j.difference = fmt.Errorf("replicas differ from entry %d on: %s and %s replied or emitted differently", index, first.id, id)
	}
}

func (j *Journal) diverged(id string, index uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.divergence == nil {
		j.divergence = fmt.Errorf("the Status of %s says that it had diverged by entry %d", id, index)
	}
}

func (j *Journal) failed(id string, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.failure == nil {
		j.failure = fmt.Errorf("%s: %w", id, err)
	}
}

func (j *Journal) broke(id string, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.broken == nil {
		j.broken = fmt.Errorf("the invariant does not hold on %s %w", id, err)
	}
}

// Broken describes the first state that broke the user's invariant, or is nil.
func (j *Journal) Broken() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.broken
}

// Failure describes the first node that turned out, once it was killed or closed,
// to have stopped by itself, or is nil.
func (j *Journal) Failure() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.failure
}

// Divergence describes the first node that found itself to differ from its
// leader, even if it has restarted since, or is nil.
func (j *Journal) Divergence() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.divergence
}

// LeaderChanges counts the times that another node took the lead.
func (j *Journal) LeaderChanges() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.changes
}

// LatestLeader returns the winner of the latest term that had one, even if it leads no more.
func (j *Journal) LatestLeader() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.latest.id
}

// TwoLeaders describes the first term that had two, or is nil.
func (j *Journal) TwoLeaders() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.twoLeaders
}

// Difference describes the first entry at which replicas differed, or is nil.
func (j *Journal) Difference() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.difference
}
