package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/storage"
)

const (
	// surveyTimeout bounds each round of questions, so that a frozen node shows as one.
	surveyTimeout = 3 * time.Second
	// toleratedSkew is how far the log's time may be ahead of the leader's clock.
	toleratedSkew = 5 * time.Second
)

// Report is what the members of a cluster say of themselves.
type Report struct {
	Cluster  string   `json:"cluster"`
	Leader   string   `json:"leader"`
	Members  []Row    `json:"members"`
	Problems []string `json:"problems"`
	// Warnings are what an operator cannot mend, and so must not wait for.
	Warnings []string `json:"warnings,omitempty"`
	// View is the leader's, or else that of the node with the latest log.
	View *Status `json:"-"`
	// Own is that of the node which has asked, if one has.
	Own *Status `json:"-"`
}

// Row is one member of a report.
type Row struct {
	Member
	Role   string  `json:"role"` // leader, voter or non-voter
	Lag    uint64  `json:"lag"`  // entries of View's that it has not reached
	Status *Status `json:"status,omitempty"`
	Error  string  `json:"error,omitempty"` // why it has no Status
}

type heard struct {
	status *Status
	err    error
}

// Survey asks every member, and needs no leader. It takes up to toleratedLag
// longer if one is behind.
func (c *Client) Survey(ctx context.Context) (*Report, error) {
	nodes := map[string]heard{}
	view, order, err := c.canvass(ctx, nodes)
	if err != nil {
		return nil, err
	}
	r := report(view, order, nodes)
	if r.Leader == "" {
		return r, nil // nothing makes the members catch up
	}
	lagging := c.awaitLaggards(ctx, r, nodes)
	r = report(view, order, nodes)
	r.Problems = append(r.Problems, lagging...)
	return r, nil
}

// Members lists the members, and needs no leader.
func (c *Client) Members(ctx context.Context) ([]Row, error) {
	if err := c.identify(ctx); err != nil {
		return nil, err
	}
	nodes := map[string]heard{}
	view, order, err := c.canvass(ctx, nodes)
	if err != nil {
		return nil, err
	}
	return report(view, order, nodes).Members, nil
}

// canvass fills nodes with the answers from Addrs and from the members that those
// name. It returns the best view, and the addresses in the order that it learnt them.
func (c *Client) canvass(ctx context.Context, nodes map[string]heard) (view *Status, order []string, err error) {
	order = slices.Clone(c.Addrs)
	c.ask(ctx, order, nodes)
	view = pick(order, nodes)
	if view == nil {
		var causes []error
		for _, addr := range order {
			causes = append(causes, nodes[addr].err)
		}
		return nil, nil, unreachable(causes)
	}
	// The first view may be old: the second round asks whom the best one names.
	for range 2 {
		for _, member := range view.Members {
			order = append(order, member.Addr)
		}
		c.ask(ctx, order, nodes)
		view = pick(order, nodes)
	}
	return view, order, nil
}

// ask fills in the addresses that nodes lacks.
func (c *Client) ask(ctx context.Context, addrs []string, nodes map[string]heard) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	addrs = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(addrs))), func(addr string) bool {
		_, asked := nodes[addr]
		return asked
	})
	answers := make([]heard, len(addrs))
	var asking sync.WaitGroup
	for i, addr := range addrs {
		asking.Go(func() { answers[i].status, answers[i].err = c.statusAt(ctx, addr) })
	}
	asking.Wait()
	for i, addr := range addrs {
		nodes[addr] = answers[i]
	}
}

// pick returns the best informed node of the first cluster that answered.
func pick(order []string, nodes map[string]heard) (best *Status) {
	rank := func(s *Status) []uint64 {
		if s.Leader == s.ID {
			return []uint64{1, s.Term, s.LastIndex}
		}
		return []uint64{0, s.Term, s.LastIndex}
	}
	for _, addr := range order {
		switch s := nodes[addr].status; {
		case s == nil:
		case best == nil, best.Cluster == uuid.Nil && s.Cluster != uuid.Nil,
			s.Cluster == best.Cluster && slices.Compare(rank(s), rank(best)) > 0:
			best = s
		}
	}
	return best
}

func report(view *Status, order []string, nodes map[string]heard) *Report {
	r := &Report{View: view, Members: []Row{}, Problems: []string{}}
	if view.Cluster != uuid.Nil {
		r.Cluster = view.Cluster.String()
	}
	if view.Leader == view.ID {
		r.Leader = view.ID
	} else {
		r.complain("no leader answers, so nothing commits; start a majority of the voters, or if they are gone for good, see `raftonce help recover`")
	}
	for _, member := range view.Members {
		r.Members = append(r.Members, r.row(member, nodes[member.Addr]))
	}
	for i, addr := range order {
		isMembers := slices.ContainsFunc(view.Members, func(m Member) bool { return m.Addr == addr })
		if s := nodes[addr].status; s != nil && !isMembers && !slices.Contains(order[:i], addr) {
			r.judgeOutsider(addr, s)
		}
	}
	r.judgeState(view)
	return r
}

// judgeState adds what is wrong with the replicated state.
func (r *Report) judgeState(view *Status) {
	for _, table := range view.Tables {
		if table.Limit > 0 && table.Used >= table.Limit {
			r.complain("full: %s, at %d of %d; %s", table.Name, table.Used, table.Limit, cmp.Or(waysOut[table.Name], "raise Config.Limits with a rolling restart"))
		}
	}
	r.judgeEffects(view)
	if ahead := view.LogTime.Sub(view.Clock); ahead > toleratedSkew {
		r.Warnings = append(r.Warnings, fmt.Sprintf("the log's time is %v ahead of the clock of node %q", ahead.Round(time.Second), view.ID))
	}
}

var waysOut = map[string]string{
	"sessions":      "end those that nobody closes, with `raftonce sessions list` and `sessions end`, or raise Limits.MaxSessions",
	"names":         "delete those out of use, with `raftonce sessions delete-name`, or raise Limits.MaxSessions",
	"backlog bytes": "commands wait for effects; see `raftonce effects list`",
	"clients":       "raise the process's limit on open files",
}

func (r *Report) newRow(member Member) Row {
	row := Row{Member: member, Role: "non-voter"}
	if member.ID == r.Leader {
		row.Role = "leader"
	} else if member.Voter {
		row.Role = "voter"
	}
	return row
}

func (r *Report) row(member Member, node heard) Row {
	row, s := r.newRow(member), node.status
	switch {
	case s == nil && node.err != nil:
		row.Error = node.err.Error()
	case s == nil:
		row.Error = "it joined while the others were being asked"
	case s.ID != member.ID:
		row.Error = fmt.Sprintf("the node at its address is %q", s.ID)
	case s.Cluster != r.View.Cluster && s.Stage != storage.New:
		row.Error = fmt.Sprintf("the node at its address is of another cluster, %s", s.Cluster)
	}
	if row.Error != "" {
		r.complain("node %q does not answer: %s; start it, or if it is gone for good, take it out with `raftonce members remove`", member.ID, row.Error)
		return row
	}
	row.Status, row.Lag = s, r.View.Reached-min(s.Reached, r.View.Reached)
	if s.NotReady != "" {
		r.complain("node %q: %s", s.ID, s.NotReady)
	}
	if s.DivergedAt != 0 {
		r.complain("node %q has diverged, by entry %d; `raftonce mend` gives it the leader's state", s.ID, s.DivergedAt)
	} else if s.Applied == r.View.Applied && s.Hash != r.View.Hash {
		r.complain("nodes %q and %q have diverged, by entry %d", s.ID, r.View.ID, s.Applied)
	}
	return row
}

// judgeOutsider looks at a node that answered at an address which is no member's. That is
// in order if the address is only another way to a member, as through a tunnel.
func (r *Report) judgeOutsider(addr string, s *Status) {
	i := slices.IndexFunc(r.Members, func(row Row) bool { return row.ID == s.ID })
	switch {
	case s.Cluster != r.View.Cluster && s.Cluster != uuid.Nil:
		r.complain("node %q at %s is of another cluster, %s", s.ID, addr, s.Cluster)
	case s.Cluster != r.View.Cluster || i < 0:
		r.complain("node %q at %s is not a member: %s", s.ID, addr, s.NotReady)
	default:
		if own := r.Members[i].Status; own != nil && (own.Addr != s.Addr || own.Incarnation != s.Incarnation) {
			r.complain("two nodes run as %q: the member at %s, and another at %s; stop the other", s.ID, r.Members[i].Addr, addr)
		}
	}
}

func (r *Report) complain(format string, args ...any) {
	r.Problems = append(r.Problems, fmt.Sprintf(format, args...))
}
