// Package serving has the trials of HTTP and of reads on a follower. Each runs in a child process of its own,
// which holds the nodes, the server and the callers.
package serving

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/system"
	"github.com/raftonce/raftonce/typed"
	"github.com/raftonce/raftonce/web"
)

// Kind is what the callers of a trial do.
type Kind string

// The kinds.
const (
	EmptyHandler Kind = "an empty handler"
	WebCommand   Kind = "web.Command"
	Submit       Kind = "Client.Submit"
	Read         Kind = "Node.Read on a follower"
)

// Trial is one run, on a new cluster.
type Trial struct {
	Dir     string
	Kind    Kind
	Callers int
	Span    load.Span
}

// Result is what a trial measured.
type Result struct {
	load.Sample
	Calls, Entries uint64 // in the whole trial
}

// Servers is the child's side.
type Servers struct{}

type (
	tally   struct{ Total uint64 }
	payment struct {
		Account string `json:"account"`
		Amount  uint64 `json:"amount"`
	}
)

var pay = typed.NewCommand[payment, tally]("pay")

func (t *tally) pay(_ *raftonce.Context, p payment) (tally, error) {
	t.Total += p.Amount
	return *t, nil
}

// Run also checks that as many commands applied as were acked.
func (Servers) Run(t Trial, result *Result) error {
	c, err := system.StartLocal(t.Dir, system.Replicas, func(cfg *raftonce.Config) {
		cfg.Service = typed.NewService(new(tally), typed.On(pay, (*tally).pay))
	})
	if err != nil {
		return err
	}
	leader, _ := strconv.Atoi(c.Nodes[slices.IndexFunc(c.Nodes, func(n *raftonce.Node) bool { return n.Status().Leader != "" })].Status().Leader)
	follower, log := c.Nodes[(leader+1)%len(c.Nodes)], c.Nodes[leader].Raft()
	call := func(ctx context.Context, _ []byte) error { return follower.Read(ctx, func() {}) }
	switch t.Kind {
	case EmptyHandler:
		call = poster(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), t.Callers)
	case WebCommand:
		call = poster(web.Command(c.Client, pay), t.Callers)
	case Submit:
		call = func(ctx context.Context, _ []byte) error {
			_, err := pay.Submit(ctx, c.Client, payment{"ann", 1})
			return err
		}
	case Read:
	}

	ctx, first := context.Background(), log.LastIndex()
	if result.Sample, result.Calls, err = load.Closed(ctx, slices.Repeat([]load.Caller{call}, t.Callers), nil, t.Span); err != nil {
		return err
	}
	result.Entries = log.LastIndex() - first
	end, err := pay.Submit(ctx, c.Client, payment{})
	if err == nil && (t.Kind == WebCommand || t.Kind == Submit) && end.Total != result.Calls {
		err = fmt.Errorf("%d commands were acked, and %d applied", result.Calls, end.Total)
	}
	return err
}

// poster returns a caller that posts a payment to h, with a new key each time, on connections that it keeps.
func poster(h http.Handler, connections int) load.Caller {
	url, keys := httptest.NewServer(h).URL, new(atomic.Uint64)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections}}
	return func(ctx context.Context, _ []byte) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(`{"account":"ann","amount":1}`))
		if err != nil {
			return err
		}
		req.Header.Set("Idempotency-Key", strconv.FormatUint(keys.Add(1), 10))
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		if _, err = io.Copy(io.Discard, resp.Body); err == nil && resp.StatusCode != http.StatusOK {
			err = fmt.Errorf("the status is %s", resp.Status)
		}
		return err
	}
}
