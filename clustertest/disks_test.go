package clustertest_test

import (
	"errors"
	"fmt"
	"strconv"
	"syscall"
	"testing"

	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/queue"
)

func TestPowerCutOnEveryNodeUnderLoadLosesNoAckedCommand(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Service: newList})
	client := c.Dial("billing")
	appendAt(t, client, 1)
	acked, stop, done := queue.NewBell(), make(chan struct{}), make(chan error, 1)
	go func() {
		for next := 2; ; next++ {
			reply, err := client.Submit(bounded(t), make([]byte, 2000))
			if err == nil && string(reply) != strconv.Itoa(next) {
				err = fmt.Errorf("command %d has got place %s", next, reply)
			}
			select {
			case <-stop:
			default:
				if acked.Ring(); err == nil {
					continue
				}
			}
			done <- err
			return
		}
	}()
	for range 5 {
		for range 5 {
			select {
			case <-acked:
			case err := <-done:
				t.Fatal(err)
			}
		}
		c.CutPower(c.IDs()...)
		for _, id := range c.IDs() {
			c.Restart(id)
		}
	}
	close(stop)
	if err := harness.Receive(t, "the load to end", done); err != nil {
		t.Fatal(err)
	}
	identical(t, c)
}

func TestLeaderWhoseLogFailsStopsWithTheCauseAndComesBack(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Service: newList})
	client := c.Dial("billing")
	for i, cause := range []error{syscall.ENOSPC, syscall.EIO} {
		old := c.Leader()
		c.FailLog(old, cause)
		appendAt(t, client, i+1)
		harness.Receive(t, "the node to stop", c.Node(old).Done())
		if err := c.Node(old).Err(); !errors.Is(err, cause) || c.Leader() == old {
			t.Fatalf("%s has stopped with %v, and %s leads", old, err, c.Leader())
		}
		c.Restart(old)
		identical(t, c)
	}
}
