package test

import (
	"fmt"
	"log/slog"
	"strconv"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
)

func TestReplicaThatDiffersSaysSoWithTheIndex(t *testing.T) {
	t.Parallel()
	for name, slip := range map[string]func(c *raftonce.Context, odd bool) []byte{
		"in a reply": func(_ *raftonce.Context, odd bool) []byte { return fmt.Append(nil, odd) },
		"in an emission": func(c *raftonce.Context, odd bool) []byte {
			c.Schedule("far off", c.Now().AddDate(1, 0, 0), fmt.Append(nil, odd))
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			log, slipped := new(townLog), make(chan uint64, 1)
			c := startCluster(t, clustertest.Config{
				Service: func(id string) raftonce.Service {
					return &list{then: func(c *raftonce.Context, cmd string) ([]byte, error) {
						if cmd != "slip" {
							return nil, nil
						}
						if id == "n3" {
							slipped <- c.Index()
						}
						return slip(c, id == "n3"), nil
					}}
				},
				Configure: func(c *raftonce.Config) {
					if withoutTimeouts(c); c.ID == "n3" {
						c.Logger = slog.New(slog.NewTextHandler(log, nil))
					}
				},
			})
			c.MakeLeader("n1")
			client := c.Dial("client")
			submit(t, client, "fine", "1")
			_, err := client.Submit(bounded(t), []byte("slip"))
			must(t, err)
			submit(t, client, "next", "3")

			index := harness.Receive(t, "n3 to slip", slipped)
			log.await(t, "has diverged from the leader's")
			awaitItems(t, listOf(c, "n2"), "fine", "slip", "next")
			log.await(t, "index="+strconv.FormatUint(index, 10)+" agreed_through")
			log.await(t, "candidates=1 command=slip")
			for id, want := range map[string]uint64{"n1": 0, "n2": 0, "n3": index} {
				if got := c.Node(id).Status().DivergedAt; got != want {
					t.Errorf("%s has DivergedAt %d; want %d", id, got, want)
				}
			}
		})
	}
}
