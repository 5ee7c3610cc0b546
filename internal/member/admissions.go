package member

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// Raft knows a member by its ID alone. If a disk that was given up for lost came
// back, it would vote without the entries that its successor has acked. So members
// remember each ID's latest admission, and pass it on with every request and answer.

// replacedError is the ID of a node that has a successor.
type replacedError string

func (id replacedError) Error() string {
	return fmt.Sprintf("another node has taken the ID %q; to take it back, stop that one, %s", string(id), storage.Rejoin)
}

var errUnstored = errors.New("cannot store news of an admission")

// admissions keeps the latest of each ID in the node's identity. It is safe for concurrent use.
type admissions struct {
	self   *Self
	roster *Roster

	mu       sync.Mutex
	unstored map[string]uint64 // news, which stays here until the identity has it
	writer   *newsWriter       // or nil
}

// newsWriter is the one goroutine that stores news. It ends when there is no more, or the disk has failed.
type newsWriter struct {
	done chan struct{}
	err  error
}

// check returns an error if an ID is known to have a later admission than this. That need not be on disk yet.
func (a *admissions) check(id string, admission uint64) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if admission < max(a.self.Identity().Successors[id], a.unstored[id]) {
		return replacedError(id)
	}
	return nil
}

// checkOwn returns an error if this node is known to have a successor.
func (a *admissions) checkOwn() error {
	return a.check(a.self.cfg.ID, a.self.Identity().Admission.Index)
}

// checkBoth returns an error if the other end of a handshake is known to have a successor, or this node is.
func (a *admissions) checkBoth(theirs wire.Hello) error {
	return cmp.Or(a.check(theirs.ID, theirs.Admission), a.checkOwn())
}

// known returns all that there is to pass on, stored or not, in a map of its own.
func (a *admissions) known() map[string]uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return merged(a.self.Identity().Successors, a.unstored, a.roster)
}

// note stores what is news among the admissions that a member has given, and waits until all news is stored. So that
// callers do not pile up behind a disk that hangs, it gives up after a while. The news is stored all the same.
func (a *admissions) note(given map[string]uint64) error {
	writer := a.enqueue(given)
	if writer == nil {
		return nil
	}
	select {
	case <-writer.done:
		if writer.err != nil {
			return fmt.Errorf("%w: %w", errUnstored, writer.err)
		}
		return nil
	case <-time.After(askTimeout):
		return fmt.Errorf("%w: %w", errUnstored, errBusy)
	}
}

// enqueue returns the writer that will store the news, or nil if there is no news.
func (a *admissions) enqueue(given map[string]uint64) *newsWriter {
	a.mu.Lock()
	defer a.mu.Unlock()
	news := laterThan(a.self.Identity().Successors, given)
	if len(news) == 0 {
		return nil
	}
	a.unstored = merged(a.unstored, news, a.roster)
	if a.writer == nil {
		a.writer = &newsWriter{done: make(chan struct{})}
		go a.write(a.writer)
	}
	return a.writer
}

func (a *admissions) write(w *newsWriter) {
	defer close(w.done)
	for {
		news := a.nextNews(w)
		if news == nil {
			return
		}
		w.err = a.self.become(func(identity *storage.Identity) {
			identity.Successors = merged(identity.Successors, news, a.roster)
		})
		if w.err == nil {
			a.mu.Lock()
			a.unstored = laterThan(news, a.unstored)
			a.mu.Unlock()
		}
	}
}

// nextNews returns what the writer is to store. With nil, it has been dismissed.
func (a *admissions) nextNews(w *newsWriter) map[string]uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	if w.err != nil || len(a.unstored) == 0 {
		a.writer = nil
		return nil
	}
	return maps.Clone(a.unstored)
}

// awaitWriter returns once the news so far has been stored, or the disk has failed.
func (a *admissions) awaitWriter() {
	a.mu.Lock()
	writer := a.writer
	a.mu.Unlock()
	if writer != nil {
		<-writer.done
	}
}

// laterThan returns those of the given admissions that are later than the known ones, in a map of its own.
func laterThan(known, given map[string]uint64) map[string]uint64 {
	later := maps.Clone(given)
	maps.DeleteFunc(later, func(id string, admission uint64) bool { return admission <= known[id] })
	return later
}

// merged returns the later admission of each ID, in a map of its own. If that is too many, the oldest
// of IDs that are no members go. The newest may be of a member that this node's log has yet to name.
func merged(known, news map[string]uint64, roster *Roster) map[string]uint64 {
	all := map[string]uint64{}
	maps.Copy(all, known)
	maps.Copy(all, laterThan(known, news))
	if excess := len(all) - maxHeard; excess > 0 {
		gone := maps.Clone(all)
		for _, member := range roster.Members() {
			delete(gone, string(member.ID))
		}
		oldestFirst := slices.SortedFunc(maps.Keys(gone), func(x, y string) int { return cmp.Compare(gone[x], gone[y]) })
		for _, id := range oldestFirst[:min(excess, len(gone))] {
			delete(all, id)
		}
	}
	return all
}

// fitting returns as many admissions as a request has room for. Which ones is left to
// the map's order, so that all get round in time.
func fitting(all map[string]uint64) map[string]uint64 {
	some, room := map[string]uint64{}, tcp.MaxRequest/2
	for id, admission := range all {
		// JSON takes up to six bytes for one of an ID, and twenty for a number.
		if room -= 6*len(id) + 24; room < 0 {
			break
		}
		some[id] = admission
	}
	return some
}
