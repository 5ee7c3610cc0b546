package member

import (
	"fmt"
	"maps"
	"time"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
)

// Raft knows a member by its ID alone. If a disk that was given up for lost came
// back, it would vote without the entries that its successor has acked. So members
// remember each ID's latest admission, and pass it on with every request and answer.

func errReplaced(id string) error {
	return fmt.Errorf("another node has taken the ID %q; to take it back, stop that one, %s", id, storage.Rejoin)
}

// admissionOf is the latest known of an ID. To refuse an earlier one, it need not be on disk yet.
func (s *Self) admissionOf(id string) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(s.identity.Successors[id], s.unstored[id])
}

// replaced reports whether this node is known to have a successor.
func (s *Self) replaced() bool { return s.Identity().Admission.Index < s.admissionOf(s.cfg.ID) }

// storing is the one goroutine that writes news of successors. It ends when there is no more.
type storing struct {
	done chan struct{}
	err  error
}

// noteSuccessors stores what is news among these admissions, which a member has given. So that callers do
// not pile up behind a disk that hangs, it returns errBusy after a while. The news is stored all the same.
func (s *Self) noteSuccessors(admissions map[string]uint64, roster *Roster) error {
	s.mu.Lock()
	news := maps.Clone(admissions)
	maps.DeleteFunc(news, func(id string, admission uint64) bool { return admission <= s.identity.Successors[id] })
	if len(news) == 0 {
		s.mu.Unlock()
		return nil
	}
	s.unstored = merged(s.unstored, news, roster)
	if s.storing == nil {
		s.storing = &storing{done: make(chan struct{})}
		go s.storeSuccessors(s.storing, roster)
	}
	writer := s.storing
	s.mu.Unlock()
	select {
	case <-writer.done:
		return writer.err
	case <-time.After(askTimeout):
		return errBusy
	}
}

func (s *Self) storeSuccessors(writer *storing, roster *Roster) {
	defer close(writer.done)
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.unstored) > 0 && writer.err == nil {
		news := maps.Clone(s.unstored)
		s.mu.Unlock()
		writer.err = s.become(func(identity *storage.Identity) { identity.Successors = merged(identity.Successors, news, roster) })
		s.mu.Lock()
		maps.DeleteFunc(s.unstored, func(id string, admission uint64) bool { return writer.err == nil && admission <= news[id] })
	}
	s.storing = nil
}

// awaitStored returns once the news so far has been written.
func (s *Self) awaitStored() {
	s.mu.Lock()
	writer := s.storing
	s.mu.Unlock()
	if writer != nil {
		<-writer.done
	}
}

// merged returns the later admission of each ID, in a map of its own. If that is too many, it keeps the members'.
func merged(known, news map[string]uint64, roster *Roster) map[string]uint64 {
	all := map[string]uint64{}
	maps.Copy(all, known)
	for id, admission := range news {
		all[id] = max(all[id], admission)
	}
	if len(all) > maxHeard {
		maps.DeleteFunc(all, func(id string, _ uint64) bool {
			_, member := roster.find(id)
			return !member
		})
	}
	return all
}

// fitting returns as many admissions as a request has room for. Which ones is left to
// the map's order, so that all get round in time.
func fitting(admissions map[string]uint64) map[string]uint64 {
	some, room := map[string]uint64{}, tcp.MaxRequest/2
	for id, admission := range admissions {
		// JSON takes up to six bytes for one of an ID, and twenty for a number.
		if room -= 6*len(id) + 24; room < 0 {
			break
		}
		some[id] = admission
	}
	return some
}
