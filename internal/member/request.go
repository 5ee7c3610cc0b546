package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/raftapi"
	"github.com/raftonce/raftonce/internal/storage"
	"github.com/raftonce/raftonce/internal/tcp"
)

const (
	// askTimeout bounds a question, and changeTimeout a change of membership.
	askTimeout    = 2 * time.Second
	changeTimeout = 10 * time.Second
)

// What one node can ask of another. Each answer has the node's Profile.
const (
	opProfile   = "profile"
	opWitness   = "witness"
	opAdmit     = "admit"
	opIntroduce = "introduce"
	opPromote   = "promote"
	opRead      = "read" // whose answer is another: see Reads
)

// unknownRequest starts the error for any other, in the first release too.
const unknownRequest = "unknown request"

type request struct {
	Op          string            `json:"op"`
	ID          string            `json:"id,omitempty"`
	Addr        string            `json:"addr,omitempty"`
	Incarnation uuid.UUID         `json:"incarnation,omitzero"`
	Term        uint64            `json:"term,omitempty"`
	Position    raftapi.Position  `json:"position,omitzero"`
	Successors  map[string]uint64 `json:"successors,omitempty"`
	// Starting says that the asker's process has not spoken raft yet.
	Starting bool `json:"starting,omitempty"`
}

type answer struct {
	Profile    Profile           `json:"profile"`
	Error      string            `json:"error,omitempty"`
	Position   *raftapi.Position `json:"position,omitempty"`
	Admission  storage.Admission `json:"admission,omitzero"`
	Successors map[string]uint64 `json:"successors,omitempty"`
	// Twin is where another node with the asker's identity runs, if the asker is refused for that.
	Twin string `json:"twin,omitempty"`
	// Listed is the address that the configuration has for the asker's ID.
	Listed string `json:"listed,omitempty"`
}

// ask sends a request to the node at addr, which must be id unless that is empty.
// If the request has no admissions to pass on, it takes those that this node knows.
func (o *others) ask(ctx context.Context, id, addr string, req request) (answer, error) {
	timeout := askTimeout
	if req.Op == opAdmit || req.Op == opIntroduce || req.Op == opPromote {
		timeout += changeTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	link, unmet, err := o.dial(ctx, id, addr)
	if err != nil {
		return answer{}, err
	}
	defer func() { _ = link.Close() }()
	req.ID, req.Addr, req.Incarnation = o.cfg.ID, o.self.Addr(), o.self.Identity().Incarnation
	if req.Successors == nil {
		req.Successors = fitting(o.admissions.known())
	}
	a, err := tcp.CallJSON[answer](ctx, link, req)
	if err == nil && unmet == nil {
		// A leader whose disk hangs needs the answer to find its successor.
		if err = o.admissions.note(a.Successors); errors.Is(err, errBusy) {
			err = nil
		}
	}
	if err == nil && a.Profile.ID != o.cfg.ID && errors.Is(unmet, replacedError(a.Profile.ID)) {
		err = unmet // it has been told so, and must not be taken for the member until it stops
	}
	if err == nil && a.Twin != "" {
		o.noteTwin(a.Twin)
	}
	if err == nil && a.Error != "" {
		err = fmt.Errorf("node %q says: %q", a.Profile.ID, a.Error)
	}
	return a, err
}

// profileOf asks the node at addr, which must be id, to describe itself.
func (o *others) profileOf(ctx context.Context, id, addr string) (Profile, error) {
	a, err := o.ask(ctx, id, addr, request{Op: opProfile})
	return a.Profile, err
}

// survey asks other nodes for their profiles, until those that it has are enough
// or all have answered or failed. It returns the profiles by ID, and the failures.
func (o *others) survey(ctx context.Context, peers map[string]string, enough func([]Profile) bool) ([]Profile, error) {
	return o.askAll(ctx, peers, request{Op: opProfile}, enough)
}

// askAll is survey with any request.
func (o *others) askAll(ctx context.Context, peers map[string]string, req request, enough func([]Profile) bool) (profiles []Profile, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(peers)), func(id string) bool { return id == o.cfg.ID })
	failures := make([]error, len(ids))
	var (
		asking sync.WaitGroup
		mu     sync.Mutex
	)
	for i, id := range ids {
		asking.Go(func() {
			a, err := o.ask(ctx, id, peers[id], req)
			if err != nil {
				failures[i] = fmt.Errorf("node %q at %s: %w", id, peers[id], err)
				return
			}
			mu.Lock()
			defer mu.Unlock()
			if profiles = append(profiles, a.Profile); enough != nil && enough(profiles) {
				cancel()
			}
		})
	}
	asking.Wait()
	slices.SortFunc(profiles, func(a, b Profile) int { return cmp.Compare(a.ID, b.ID) })
	return profiles, errors.Join(failures...)
}

// anyOne is for a survey to which one good profile is enough.
func anyOne(good func(Profile) bool) func([]Profile) bool {
	return func(profiles []Profile) bool { return slices.ContainsFunc(profiles, good) }
}
