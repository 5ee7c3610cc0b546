package member

import (
	"fmt"
	"maps"
	"sync"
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

// successors keeps the latest admission of each ID in the node's identity. It is safe for concurrent use.
type successors struct {
	self   *Self
	roster *Roster

	mu       sync.Mutex
	unstored map[string]uint64 // news, which stays here until the identity has it
	writer   *newsWriter       // or nil
}

// newsWriter is the one goroutine that stores news. It ends when there is no more.
type newsWriter struct {
	done chan struct{}
	err  error
}

// admissionOf is the latest known of an ID. To refuse an earlier one, it need not be on disk yet.
func (s *successors) admissionOf(id string) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(s.self.Identity().Successors[id], s.unstored[id])
}

// replaced reports whether this node is known to have a successor.
func (s *successors) replaced() bool {
	return s.self.Identity().Admission.Index < s.admissionOf(s.self.cfg.ID)
}

// note stores what is news among these admissions, which a member has given. So that callers do not
// pile up behind a disk that hangs, it returns errBusy after a while. The news is stored all the same.
func (s *successors) note(admissions map[string]uint64) error {
	writer := s.enqueue(admissions)
	if writer == nil {
		return nil
	}
	select {
	case <-writer.done:
		return writer.err
	case <-time.After(askTimeout):
		return errBusy
	}
}

// enqueue returns the writer that will store the news, or nil if there is none.
func (s *successors) enqueue(admissions map[string]uint64) *newsWriter {
	s.mu.Lock()
	defer s.mu.Unlock()
	stored, news := s.self.Identity().Successors, maps.Clone(admissions)
	maps.DeleteFunc(news, func(id string, admission uint64) bool { return admission <= stored[id] })
	if len(news) == 0 {
		return nil
	}
	s.unstored = merged(s.unstored, news, s.roster)
	if s.writer == nil {
		s.writer = &newsWriter{done: make(chan struct{})}
		go s.write(s.writer)
	}
	return s.writer
}

func (s *successors) write(w *newsWriter) {
	defer close(w.done)
	for news := s.dequeue(nil, nil); news != nil; news = s.dequeue(news, w.err) {
		w.err = s.self.become(func(identity *storage.Identity) {
			identity.Successors = merged(identity.Successors, news, s.roster)
		})
	}
}

// dequeue takes the outcome of one write, and returns the news for the next. With nil, the writer must end.
func (s *successors) dequeue(written map[string]uint64, failure error) map[string]uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if failure == nil {
		maps.DeleteFunc(s.unstored, func(id string, admission uint64) bool { return admission <= written[id] })
	}
	if failure != nil || len(s.unstored) == 0 {
		s.writer = nil
		return nil
	}
	return maps.Clone(s.unstored)
}

// awaitStored returns once the news so far has been written.
func (s *successors) awaitStored() {
	s.mu.Lock()
	writer := s.writer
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
