package main

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/raftonce/raftonce/internal/admin"
)

func TestFollowerWhoseServiceHangsIsAProblemAtOnce(t *testing.T) {
	c := startCluster(t, three...)
	client := c.dial("")
	follower := "n1"
	if c.awaitHealthy(three...) == follower {
		follower = "n2"
	}
	submit(t, client, "hang "+follower, "1")
	c.tool("status").want(t, exitUnhealthy, fmt.Sprintf("problem: node %q", follower))
}

func TestEffectThatKeepsFailingIsAProblemUntilItIsSkipped(t *testing.T) {
	c := startCluster(t, "n1")
	client := c.dial("")
	submit(t, client, "effect stuck\n"+hostile, "1")
	submit(t, client, "effect", "2")
	id := decode[[]admin.Effect](t, c.tool("effects", "list", "-json"))[0].ID
	var status result
	await(t, func() error {
		if status = c.tool("status"); !strings.Contains(status.stdout, "is stuck") {
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
	status.want(t, exitUnhealthy, "problem: effect "+id, strconv.Quote("it always fails: effect stuck\n"+hostile), "`raftonce effects skip "+id+"`")
	c.tool("effects", "skip", id, "-yes").want(t, 0)
	c.awaitHealthy("n1")
}

func TestEffectBehindAHandlerOfAnEarlierTermIsShownAndNotHandledBesideIt(t *testing.T) {
	c := startCluster(t, three...)
	submit(t, c.dial(""), "effect hangs", "1")
	// awaitTurnOn makes id the leader, and waits until it has made so many attempts.
	awaitTurnOn := func(id string, attempts int) {
		await(t, func() error {
			c.awaitSuccess("transfer", id)
			for _, member := range decode[admin.Report](t, c.tool("status", "-json")).Members {
				if s := member.Status; member.ID == id && s != nil && s.EffectTurn != nil && s.EffectTurn.Attempts == attempts {
					return nil
				}
			}
			return fmt.Errorf("node %s shows no effect with %d attempts", id, attempts)
		})
	}
	for _, id := range []string{"n1", "n2"} {
		c.kill(id) // an election may have had it call the handler already
		c.start(id)
		awaitTurnOn(id, 1)
	}
	awaitTurnOn("n1", 0)
}
