package web

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/admin"
)

// freshFor is how long one survey serves, so that any number of open pages cost the cluster what one does.
const freshFor = 500 * time.Millisecond

// Status returns the handler of three read-only paths, under whatever prefix it is given:
//
//	/             a page that shows the cluster, and updates itself
//	/status.json  what the page shows
//	/ready        200 if [raftonce.Node.Ready] is nil, and else 503 with the reason
//
// They need no leader. They show addresses, the names of lanes and the errors of effects, so keep them from strangers.
// On a raft that is not ours, they cannot ask the other members, and show only this node's health.
func Status(n *raftonce.Node) http.Handler {
	s := &surveys{node: n, turn: make(chan struct{}, 1)}
	return handler(func(w http.ResponseWriter, r *http.Request) *problem {
		if p := allow(w, r, []string{http.MethodGet, http.MethodHead}); p != nil {
			return p
		}
		switch _, name := path.Split(r.URL.Path); name {
		case "":
			servePage(w)
		case "status.json":
			o, err := s.latest(r.Context())
			if err != nil {
				return notReady.with("%v", err).retried()
			}
			return respond(w, o, nil)
		case "ready":
			if err := n.Ready(); err != nil {
				return notReady.with("%v", err).retried()
			}
			write(w, http.StatusOK, "text/plain; charset=utf-8", []byte("ready\n"))
		default:
			return notFound.with("the status has a page, whose path ends in a slash, status.json and ready")
		}
		return nil
	})
}

// overview is status.json: what `raftonce status -json` prints, and more.
type overview struct {
	Node  string    `json:"node"` // that was asked
	Ready bool      `json:"ready"`
	Time  time.Time `json:"time"` // by its clock
	*admin.Report
	State *admin.Status `json:"state"` // of the best informed member
}

// surveys asks the cluster one survey at a time.
type surveys struct {
	node *raftonce.Node

	turn  chan struct{} // a lock, for which a wait can be given up
	last  *overview
	ended time.Time
}

func (s *surveys) latest(ctx context.Context) (*overview, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	survey := admin.SurveyorOf(s.node.Raft())
	if err := s.node.Err(); err != nil || survey == nil {
		return nil, cmp.Or(err, raftonce.ErrClosed)
	}
	if time.Since(s.ended) < freshFor {
		return s.last, nil
	}
	// A survey bounds its own waits. If it ended with its caller, others would be told that no member answers.
	began := time.Now()
	report, err := survey(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	s.last = &overview{Node: report.Own.ID, Ready: report.Own.NotReady == "", Time: began.UTC(), Report: report, State: report.View}
	s.ended = time.Now()
	return s.last, nil
}
