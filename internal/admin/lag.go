package admin

import (
	"context"
	"fmt"
	"maps"
	"time"
)

// Lag is judged in time, since the nodes are asked at different moments, and a busy
// cluster applies any number of entries between two of them.
const (
	// toleratedLag is how long a member may take to apply what another already has.
	toleratedLag = 3 * time.Second
	// askPause is the rest between questions to a member that is behind.
	askPause = 100 * time.Millisecond
)

// frontier is the furthest that any member had come when the members were first asked.
// That is the leader, unless its own service is the slow one.
type frontier struct{ reached, applied uint64 }

// Reached counts entries of every kind, but a node that is installing a snapshot can
// overstate it. Applied is exact, but counts only entries of ours.
func (f frontier) isAheadOf(s *Status) bool { return s.Reached < f.reached || s.Applied < f.applied }

// awaitLaggards asks the members that are behind again, until they have reached the
// frontier or have had toleratedLag to. It puts their last answers into nodes, and
// returns a problem for each that is still behind.
func (c *Client) awaitLaggards(ctx context.Context, r *Report, nodes map[string]heard) (problems []string) {
	var f frontier
	for _, row := range r.Members {
		if row.Status != nil {
			f = frontier{max(f.reached, row.Status.Reached), max(f.applied, row.Status.Applied)}
		}
	}
	// One that does not answer, or says that it is not ready, is a problem already.
	behind := func() (addrs []string) {
		for _, row := range r.Members {
			if s := nodes[row.Addr].status; row.Status != nil && s != nil && s.NotReady == "" && f.isAheadOf(s) {
				addrs = append(addrs, row.Addr)
			}
		}
		return addrs
	}

	// The last question is put after the deadline, so a pause of the tool's own blames nobody.
	deadline, overdue := time.Now().Add(toleratedLag), false
	for pause := time.Duration(0); !overdue && len(behind()) > 0; pause = askPause {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		asked, again := time.Now(), map[string]heard{}
		if c.ask(ctx, behind(), again); ctx.Err() != nil {
			break
		}
		maps.Copy(nodes, again)
		overdue = !asked.Before(deadline)
	}

	for _, addr := range behind() {
		s := nodes[addr].status
		if overdue {
			problems = append(problems, fmt.Sprintf("node %q lags: it is at entry %d, and %v ago another member was at %d; "+
				"stop no other member until it has caught up, and if it does not, look at its log, disk and link", s.ID, s.Applied, toleratedLag, f.reached))
		} else {
			problems = append(problems, fmt.Sprintf("node %q is at entry %d of %d, and no time was left to see whether it catches up", s.ID, s.Applied, f.reached))
		}
	}
	return problems
}
