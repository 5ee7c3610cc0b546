package clustertest_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
)

// turnstile admits one person a minute.
type turnstile struct{ Admitted, NextAt int64 }

func newTurnstile(string) raftonce.Service { return new(turnstile) }

func (s *turnstile) Apply(c *raftonce.Context, name []byte) ([]byte, error) {
	if c.Now().Unix() < s.NextAt {
		return nil, errors.New("too soon")
	}
	s.Admitted, s.NextAt = s.Admitted+1, c.Now().Add(time.Minute).Unix()
	return fmt.Appendf(nil, "%s is number %d", name, s.Admitted), nil
}

func (s *turnstile) Snapshot() (io.WriterTo, error) {
	var b bytes.Buffer
	return &b, binary.Write(&b, binary.BigEndian, s)
}

func (s *turnstile) Restore(r io.Reader) error { return binary.Read(r, binary.BigEndian, s) }

func ExampleDriver() {
	d := clustertest.NewDriver(new(turnstile), time.Now())
	for _, name := range []string{"red", "green", "blue"} {
		reply, err := d.Submit([]byte(name))
		fmt.Printf("%q %v\n", reply, err)
		if err := d.Advance(30 * time.Second); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// "red is number 1" <nil>
	// "" too soon
	// "blue is number 2" <nil>
}

func ExampleCheckService() {
	err := clustertest.CheckService(clustertest.Config{Service: newTurnstile}, []byte("red"), []byte("green"))
	fmt.Println(err)
	// Output: <nil>
}

func ExampleRun() {
	report, err := clustertest.Run(context.Background(), clustertest.Config{Service: newTurnstile}, clustertest.Schedule{
		Duration: time.Second,
		Command:  func(r *rand.Rand) []byte { return fmt.Append(nil, "guest ", r.IntN(100)) },
	})
	fmt.Println(report.Violations, err)
	// Output: 0 <nil>
}

func TestTurnstileRemembersAcrossAFailover(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Nodes: 3, Service: newTurnstile})
	client := c.Dial("gate")
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()

	if _, err := client.Submit(ctx, []byte("red")); err != nil {
		t.Fatal(err)
	}
	leader := c.Leader()
	c.Kill(leader)
	if _, err := client.Submit(ctx, []byte("green")); err == nil || err.Error() != "too soon" {
		t.Errorf("green got %v", err)
	}
	c.Restart(leader)
	if err := c.CheckReplicas(); err != nil {
		t.Error(err)
	}
}
