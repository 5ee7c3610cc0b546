package web

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

func awaitOverview(t *testing.T, url, what string, holds func(overview) bool) (o overview) {
	t.Helper()
	harness.WaitFor(t, what, func() bool {
		o = overview{}
		a := send(t, http.MethodGet, url+"/status.json", "")
		return a.status == http.StatusOK && json.Unmarshal([]byte(a.body), &o) == nil && holds(o)
	})
	return o
}

func TestStatusServesThreePathsUnderAnyPrefix(t *testing.T) {
	t.Parallel()
	c, _ := startBank(t, 1, nil)
	c.AwaitReady("n1")
	mux := http.NewServeMux()
	mux.Handle("/ops/raft/", Status(c.Node("n1")))
	mux.Handle("/bare/", http.StripPrefix("/bare/", Status(c.Node("n1"))))
	for _, prefix := range []string{"/ops/raft", "/bare"} {
		url := serve(t, mux) + prefix
		page := send(t, http.MethodGet, url+"/", "").wantHeader(t, "Content-Type", "text/html; charset=utf-8")
		if policy := page.header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || !strings.Contains(page.body, pageJS) {
			t.Errorf("the page has the policy %q, and %d bytes", policy, len(page.body))
		}
		if a := send(t, http.MethodGet, url+"/ready", ""); a.status != http.StatusOK || a.body != "ready" {
			t.Errorf("ready gave %+v", a)
		}
		awaitOverview(t, url, "a healthy node", func(o overview) bool { return o.Ready && o.Node == "n1" && o.Leader == "n1" })
		send(t, http.MethodGet, url+"/other", "").wantProblem(t, 404, "not-found", "status.json")
		send(t, http.MethodPost, url+"/ready", "").wantProblem(t, 405, "wrong-method", "POST")
	}
}

func TestStatusOnAFollowerTellsOfALostMemberALostQuorumAndItsOwnEnd(t *testing.T) {
	t.Parallel()
	c, client := startBank(t, 3, nil)
	leader := c.Leader()
	own, other := c.IDs(leader)[0], c.IDs(leader)[1]
	url, commands := serve(t, Status(c.Node(own))), serve(t, Command(client, depositCmd))
	post(t, commands, "key", five)
	post(t, commands, "key", five)
	awaitOverview(t, url, "three members, a command and its retry", func(o overview) bool {
		return o.Ready && len(o.Problems) == 0 && len(o.Members) == 3 && o.State.Commands == 1 && o.State.Duplicates >= 1
	})

	c.Kill(other)
	awaitOverview(t, url, "the lost member", func(o overview) bool {
		return o.Leader != "" && len(o.Problems) == 1 && strings.Contains(o.Problems[0], `node "`+other+`" does not answer`)
	})

	c.Kill(leader)
	awaitOverview(t, url, "the lost quorum", func(o overview) bool {
		return !o.Ready && o.Leader == "" && strings.Contains(o.Problems[0], "start a majority")
	})
	send(t, http.MethodGet, url+"/ready", "").wantProblem(t, 503, "not-ready", "leader")

	c.Stop(own)
	send(t, http.MethodGet, url+"/status.json", "").wantProblem(t, 503, "not-ready", raftonce.ErrClosed.Error())
	send(t, http.MethodGet, url+"/ready", "").wantProblem(t, 503, "not-ready", "")
}
