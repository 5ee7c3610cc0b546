package main

import (
	"fmt"
	"testing"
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
