package clustertest_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
)

// bank moves money between four accounts, and sends a receipt for each large transfer.
type bank struct{ Balances [4]int64 }

func newBank(string) raftonce.Service { return &bank{[4]int64{100, 100, 100, 100}} }

func randomTransfer(r *rand.Rand) []byte {
	return []byte{byte(r.IntN(4)), byte(r.IntN(4)), byte(r.IntN(50))}
}

func (b *bank) Apply(c *raftonce.Context, transfer []byte) ([]byte, error) {
	from, to, amount := transfer[0], transfer[1], int64(transfer[2])
	if b.Balances[from] < amount {
		return nil, errors.New("not enough money")
	}
	b.Balances[from] -= amount
	b.Balances[to] += amount
	if amount > 45 {
		c.Effect(fmt.Appendf(nil, "%d from %d to %d", amount, from, to))
	}
	return nil, nil
}

func (b *bank) Snapshot() (io.WriterTo, error) {
	var state bytes.Buffer
	return &state, binary.Write(&state, binary.BigEndian, b)
}

func (b *bank) Restore(r io.Reader) error { return binary.Read(r, binary.BigEndian, b) }

func (b *bank) total() (sum int64) {
	for _, balance := range b.Balances {
		sum += balance
	}
	return sum
}

// receipts is the world outside the bank, which knows a repeat by its ID.
type receipts struct {
	mu   sync.Mutex
	byID map[string]string
}

func (r *receipts) send(_ context.Context, e raftonce.Effect) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byID[e.ID] = string(e.Body)
	return nil
}

func TestBankConservesMoney(t *testing.T) {
	sent := &receipts{byID: map[string]string{}}
	report := clustertest.Simulate(t, clustertest.Config{
		Service:   newBank,
		Configure: func(c *raftonce.Config) { c.Effects = sent.send },
		Invariant: func(s raftonce.Service) error {
			if total := s.(*bank).total(); total != 400 {
				return fmt.Errorf("the bank has %d", total)
			}
			return nil
		},
	}, clustertest.Schedule{Duration: 2 * time.Second, Command: randomTransfer})
	t.Log(report, len(sent.byID), "receipts")
}
