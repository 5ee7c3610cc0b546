package release

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

// The runbook is followed on released nodes, under a server that has the current library.
func TestNewClientFollowsARestoreOfReleasedNodes(t *testing.T) {
	for name, back := range map[string][]string{"all come back": {"n1", "n2", "n3"}, "one machine is lost": {"n1", "n2"}} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, released)
			c.awaitHealthy(released)
			client, err := raftonce.NewClient(raftonce.ClientConfig{Addrs: strings.Split(c.addrs(), ","), Logger: slog.New(slog.DiscardHandler)})
			must(t, err)
			defer func() { must(t, client.Close()) }()
			submit := func() (err error) {
				ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
				defer cancel()
				for {
					if _, err = client.Submit(ctx, []byte("stream 1"), raftonce.WithKey("key")); err == nil || ctx.Err() != nil {
						return err
					}
				}
			}
			must(t, submit())
			c.tool(released, "backup", "saved", "-yes")
			for _, id := range ids {
				c.kill(id)
				must(t, os.RemoveAll(c.dir(id)))
			}
			_, err = output(t.Context(), c.root, released.tool(), "restore", "saved", "-dir", c.dir("n1"), "-id", "n1", "-advertise", c.relays["n1"].addr, "-yes")
			must(t, err)
			for _, id := range back {
				c.start(released, id)
			}

			ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
			defer cancel()
			fresh, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: strings.Split(c.addrs(), ",")})
			must(t, err)
			_, err = fresh.Submit(ctx, []byte("other 1"))
			must(t, err)
			must(t, fresh.Close())
			if err := submit(); err != nil {
				t.Fatalf("the restored cluster serves a new client, but this one has %+v, Err is %v, and Submit says %v", client.Stats(), client.Err(), err)
			}
		})
	}
}
