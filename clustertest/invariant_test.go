package clustertest_test

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
)

func conserved(s raftonce.Service) error {
	if total := s.(interface{ total() int64 }).total(); total != 400 {
		return fmt.Errorf("the bank has %d", total)
	}
	return nil
}

// leakyBank loses the money that an account sends to itself. All its replicas agree on that.
type leakyBank struct{ *bank }

func (b leakyBank) Apply(c *raftonce.Context, transfer []byte) ([]byte, error) {
	reply, err := b.bank.Apply(c, transfer)
	if err == nil && transfer[0] == transfer[1] {
		b.Balances[transfer[0]] -= int64(transfer[2])
	}
	return reply, err
}

var leaky = clustertest.Config{Invariant: conserved, Service: func(id string) raftonce.Service { return leakyBank{newBank(id).(*bank)} }}

// generousBank gains a coin with each Restore.
type generousBank struct{ *bank }

func (b generousBank) Restore(r io.Reader) error {
	defer func() { b.Balances[0]++ }()
	return b.bank.Restore(r)
}

func TestRunChecksTheInvariant(t *testing.T) {
	t.Parallel()
	_, err := runFlawed(t, leaky, clustertest.Schedule{Command: randomTransfer})
	mentions(t, err, "the invariant does not hold on n", "in entry", "the bank has")
}

func TestSimulateChecksTheInvariantAfterARestoreToo(t *testing.T) {
	generous := clustertest.Config{Invariant: conserved, Service: func(id string) raftonce.Service { return generousBank{newBank(id).(*bank)} }}
	mentions(t, simulateFlawed(t, generous, clustertest.Schedule{Command: randomTransfer}), "after a Restore: the bank has 401")
}

func TestCheckServiceChecksTheInvariant(t *testing.T) {
	mentions(t, clustertest.CheckService(leaky, []byte{0, 1, 5}, []byte{2, 2, 7}), "command 1", "the invariant does not hold: the bank has 393")
}

// verdict is a test whose failure is only noted.
type verdict struct {
	testing.TB
	failure error
}

func (v *verdict) Errorf(format string, args ...any) { v.failure = fmt.Errorf(format, args...) }

func TestClusterChecksTheInvariantOnAFollowerToo(t *testing.T) {
	t.Parallel()
	v := new(verdict)
	t.Run("flawed", func(t *testing.T) {
		v.TB = t
		c := clustertest.Start(v, clustertest.Config{Invariant: conserved, Service: func(id string) raftonce.Service {
			if id == "n3" {
				return leaky.Service(id)
			}
			return newBank(id)
		}})
		c.MakeLeader("n1")
		submit(t, c.Dial("teller"), "\x01\x01\x07")
		mentions(t, c.CheckReplicas(), "the invariant")
	})
	mentions(t, v.failure, "the invariant does not hold on n3", "the bank has 393")
}

func TestRunGivesTheServicesEffectsToTheUsersHandler(t *testing.T) {
	t.Parallel()
	sent := &receipts{byID: map[string]string{}}
	_, err := clustertest.Run(t.Context(), clustertest.Config{
		Service: newBank, Invariant: conserved, Configure: func(c *raftonce.Config) { c.Effects = sent.send },
	}, clustertest.Schedule{Duration: time.Second, Rate: 300, Command: largeTransfer})
	if err != nil {
		t.Fatal(err)
	}
	wantOnlyReceipts(t, sent)
}
