package browser

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/typed"
	"github.com/raftonce/raftonce/web"
)

// emit puts on the lane that it names a command that emits nothing.
var emit = typed.NewCommand[string, struct{}]("emit")

func newService(string) raftonce.Service {
	return typed.NewService(new(struct{}), typed.On(emit, func(_ *struct{}, c *raftonce.Context, lane string) (none struct{}, _ error) {
		if lane == "" {
			return none, nil
		}
		return none, emit.EffectOn(c, lane, "")
	}))
}

func serve(t *testing.T, node *raftonce.Node) *httptest.Server {
	mux := http.NewServeMux()
	mux.Handle("/ops/status/", web.Status(node))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server
}

// keepBusy sends keyed commands, and repeats some, until the test ends.
func keepBusy(t *testing.T, client *raftonce.Client, lane string) {
	var callers sync.WaitGroup
	t.Cleanup(callers.Wait)
	for caller := range 8 {
		callers.Go(func() {
			for i, random := 0, rand.New(rand.NewPCG(1, uint64(caller))); t.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
				if random.IntN(50) > 0 {
					i++
				}
				_, _ = emit.Submit(t.Context(), client, lane, raftonce.WithKey(fmt.Sprint(caller, " ", i))) // it fails with the cluster
			}
		})
	}
}

func TestPageFollowsAClusterDownAndUpAgain(t *testing.T) {
	billing := clustertest.Start(t, clustertest.Config{Nodes: 1, Service: newService})
	c := clustertest.Start(t, clustertest.Config{Service: newService, Configure: func(cfg *raftonce.Config) {
		cfg.Links = map[string]raftonce.ClientConfig{"billing": {Addrs: []string{billing.Node("n1").Addr()}, Name: "shop"}}
	}})
	c.MakeLeader("n2")
	keepBusy(t, c.Dial("client"), "billing")
	server := serve(t, c.Node("n1"))
	b := open(t, server.URL+"/ops/status") // with no slash
	b.await("#verdict", "Healthy", "n2 leads. 3 of 3 voters answer.")
	b.await("#members", "n1", "this node", "voter", "leader", "ready", c.Node("n3").Addr())
	b.await("#tables", "Sessions", "of 65,536", "of 512 MiB")
	b.await("#links", "billing", "up")
	b.await("#duplicates", "in all")
	if *shots != "" {
		time.Sleep(30 * time.Second) // for the charts
	}
	b.awaitTrue("both rates are above 0", `[...document.querySelectorAll(".rate strong")].every((rate) => parseFloat(rate.innerText) > 0)`)
	b.look("healthy")

	c.Kill("n3")
	b.await("#verdict", "1 problem", `Node "n3" does not answer`, "raftonce members remove")
	b.await("#members tbody tr:last-child", "n3", "no answer")
	b.look("member-down")

	c.Kill("n2")
	b.await("#verdict", "No quorum", "1 of 3 voters answers", "Start a majority of the voters")
	b.look("no-quorum")

	c.Restart("n2")
	c.Restart("n3")
	b.await("#verdict", "Healthy")
	b.want("it asks only for status.json", `performance.getEntriesByType("resource").every((r) => r.name === location.href + "status.json")`)

	server.Close()
	b.await("#verdict", "This node does not answer", "out of date")
	b.look("no-answer")
}

func TestNamesAndErrorsStayText(t *testing.T) {
	const markup = "<img src=x onerror=alert(1)></script><i>`a`; "
	lane, link := markup+strings.Repeat("W", 150), markup+"link"
	other := clustertest.Start(t, clustertest.Config{Nodes: 1, Service: newService})
	c := clustertest.Start(t, clustertest.Config{Nodes: 1, Service: newService, Configure: func(cfg *raftonce.Config) {
		cfg.Effects = func(context.Context, raftonce.Effect) error { return errors.New(markup + "error") }
		cfg.Links = map[string]raftonce.ClientConfig{link: {Addrs: []string{other.Node("n1").Addr()}, Name: "shop"}}
	}})
	_, err := emit.Submit(t.Context(), c.Dial("client"), lane)
	must(t, err)
	b := open(t, serve(t, c.Node("n1")).URL+"/ops/status/")
	b.await("#problems", lane, markup+"error", "raftonce effects skip")
	b.await("#lanes", lane)
	b.await("#links", link)
	b.want("no name has become an element", `document.querySelector("img, i") === null`)
	b.look("stuck-lane")
}
