package main

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/raftonce/raftonce/internal/admin"
)

func (c *cluster) awaitProblem(mention string) (status result) {
	c.t.Helper()
	await(c.t, func() error {
		if status = c.tool("status"); !strings.Contains(status.stdout, mention) {
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
	return status.want(c.t, exitUnhealthy)
}

func TestStuckLanesAreShownAndSkippedOneEffectOrAllAtOnce(t *testing.T) {
	c := startCluster(t, "n1")
	client, odd := c.dial(""), "odd\xff"+hostile
	for i, cmd := range []string{"shop>stuck 1", odd + ">stuck", "shop>stuck 2", "shop>stuck 3", "sound>fine"} {
		submit(t, client, cmd, strconv.Itoa(i+1))
	}
	status := c.awaitProblem("2 of 2 lanes are stuck")
	fronts := decode[[]admin.Effect](t, c.tool("effects", "list", "-json"))
	if len(fronts) != 2 || fronts[0].Waiting != 3 || fronts[0].Attempts < 8 || fronts[0].Age <= 0 || string(fronts[1].RawLane) != odd {
		t.Fatalf("the list is %+v", fronts)
	}
	status.want(t, exitUnhealthy, `the oldest is "shop"`, "`raftonce effects skip "+fronts[0].ID+"`", "lane bytes")
	c.tool("effects", "list").want(t, 0, "ATTEMPTS", `"it always fails: stuck 1"`, strconv.Quote(odd))

	shop := decode[[]admin.Effect](t, c.tool("effects", "list", "-lane", "shop", "-json"))
	c.tool("effects", "skip", shop[1].ID, "-yes").want(t, exitFailed, "only the oldest")
	c.tool("effects", "skip", shop[0].ID, "-yes").want(t, 0)
	c.tool("effects", "list", "-lane", "shop").want(t, 0, "stuck 2", "stuck 3")
	c.tool("effects", "skip", "-lane", "shop").want(t, exitDeclined, "No effect that waits in lane shop")
	c.tool("effects", "skip", "-lane", "shop", "-yes").want(t, 0)
	c.tool("effects", "skip", "-lane", "shop", "-yes").want(t, exitFailed, "no effect is waiting")
	c.tool("effects", "skip", "-lane", odd, "-yes").want(t, 0)
	c.awaitHealthy("n1")
}

func TestLinkShowsInStatusAndGoesOnAfterASkipOrAReset(t *testing.T) {
	receiver := startCluster(t, "r1")
	sender := startAnother(t, receiver.addrs(), "s1")
	client := sender.dial("")
	submit(t, client, "out>unwelcome", "1")
	submit(t, client, "out>first", "2")
	sender.awaitProblem("the receiver refuses effect").want(t, exitUnhealthy, "LINK", "failing")
	refused := decode[[]admin.Effect](t, sender.tool("effects", "list", "-json"))[0]
	sender.tool("links", "reset", "out", "-yes").want(t, exitFailed, "nothing to reset")
	sender.tool("effects", "skip", refused.ID, "-yes").want(t, 0)
	sender.awaitHealthy("s1")

	receiver.tool("sessions", "delete-name", "sender", "-yes").want(t, 0)
	submit(t, client, "out>second", "3")
	sender.awaitProblem("stopped")
	sender.tool("links", "reset", "nowhere", "-yes").want(t, exitFailed, "no link's")
	sender.tool("links", "reset", "out").want(t, exitDeclined, "stay lost")
	sender.tool("links", "reset", "out", "-yes").want(t, 0)
	sender.awaitSuccess("status")
	await(t, func() error {
		if commands := decode[admin.Report](t, receiver.tool("status", "-json")).Members[0].Status.Commands; commands != 2 {
			return fmt.Errorf("the receiver has run %d commands", commands)
		}
		return nil
	})
}

func TestMessageThatIsSkippedWhileItsReceiverIsDownNeverArrives(t *testing.T) {
	receiver := startCluster(t, "r1")
	sender := startAnother(t, receiver.addrs(), "s1")
	client := sender.dial("")
	awaitDrained := func() {
		await(t, func() error {
			if left := decode[[]admin.Effect](t, sender.tool("effects", "list", "-json")); len(left) > 0 {
				return fmt.Errorf("%+v wait", left)
			}
			return nil
		})
	}
	submit(t, client, "out>first", "1")
	awaitDrained()
	receiver.stop("r1")
	submit(t, client, "out>skipped", "2")
	sender.tool("effects", "skip", "-lane", "out", "-yes").want(t, 0)
	receiver.start("r1")
	submit(t, client, "out>last", "3")
	awaitDrained()
	submit(t, receiver.dial(""), "how many", "3")
}
