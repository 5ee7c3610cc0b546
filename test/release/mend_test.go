package release

import "testing"

func TestACurrentLeaderMendsReleasedFollowers(t *testing.T) {
	c := startCluster(t, released)
	c.startClient(released)
	c.awaitRounds(2)
	c.stop("n1")
	c.start(current, "n1")
	c.awaitHealthy(current)
	c.tool(current, "transfer", "n1")
	for range 3 {
		for _, id := range []string{"n2", "n3"} {
			c.tool(current, "mend", id, "-yes")
			c.awaitRounds(1)
		}
	}
	c.kill("n2")
	c.start(released, "n2")
	c.awaitHealthy(current)
	c.tool(current, "transfer", "n2")
	c.awaitRounds(2)
	c.audit(released)
}
