package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/raftonce/raftonce"
)

const (
	accountCount = 10
	// No account can run out, for then a refusal could hide a payment's second run.
	openingBalance = 1_000_000
	largestAmount  = 100

	batchSize      = 100 // payments in flight together
	batchesPerStep = 10
	repeatEvery    = 10
)

// A scenario is one run of payments, with two kills in the middle.
type scenario struct {
	out     io.Writer
	began   time.Time
	cluster *cluster
	client  *raftonce.Client
	sent    int
	books   books
}

func (s *scenario) play(ctx context.Context) (err error) {
	if err := s.cluster.start(nodeIDs...); err != nil {
		return err
	}
	if s.client, err = s.dial(ctx); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{
		s.openAccounts, s.payCalmly, s.killLeader, s.payCalmly, s.killAll, s.payCalmly, s.repeat,
	} {
		if err = step(ctx); err != nil {
			break
		}
	}
	_ = s.client.Close()
	if err != nil {
		return err
	}
	return s.audit(ctx)
}

func (s *scenario) dial(ctx context.Context) (*raftonce.Client, error) {
	return raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: s.cluster.addrs, Logger: slog.New(slog.DiscardHandler)})
}

func accountName(i int) string { return fmt.Sprintf("account-%d", i%accountCount) }

func (s *scenario) openAccounts(ctx context.Context) error {
	for i := range accountCount {
		a := account{accountName(i), openingBalance}
		if _, err := openAccount.Submit(ctx, s.client, a); err != nil {
			return fmt.Errorf("open %s: %w", a.Name, err)
		}
		s.books.opened = append(s.books.opened, a)
	}
	s.say("started %d nodes, and opened %d accounts with %d each", len(nodeIDs), accountCount, openingBalance)
	return nil
}

// payBatch sends a batch of payments, and calls midway at the first ack. It has no code
// to retry: the client sends each payment until it has an ack.
func (s *scenario) payBatch(ctx context.Context, midway func() error) (err error) {
	batch, pending := make([]payment, batchSize), make([]*raftonce.Pending, batchSize)
	for i := range batch {
		s.sent++
		payer := rand.IntN(accountCount)
		batch[i] = payment{
			Ref:    fmt.Sprintf("payment-%d", s.sent),
			Payer:  accountName(payer),
			Payee:  accountName(payer + 1 + rand.IntN(accountCount-1)),
			Amount: 1 + rand.Int64N(largestAmount),
		}
		if pending[i], err = pay.SubmitAsync(ctx, s.client, batch[i], raftonce.WithKey(batch[i].Ref)); err != nil {
			return fmt.Errorf("%s: %w", batch[i].Ref, err)
		}
	}
	for i, p := range batch {
		receipt, err := pay.Reply(pending[i].Wait(ctx))
		if err != nil {
			return fmt.Errorf("%s: %w", p.Ref, err)
		}
		s.books.paid = append(s.books.paid, paid{p, receipt})
		if i == 0 && midway != nil {
			if err := midway(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *scenario) payCalmly(ctx context.Context) error {
	for range batchesPerStep {
		if err := s.payBatch(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

func (s *scenario) killLeader(ctx context.Context) error {
	old, err := s.cluster.leader(ctx)
	if err != nil {
		return err
	}
	if err := s.payBatch(ctx, func() error {
		s.say("kill -9 the leader, node %s, with %d payments sent", old, s.sent)
		return s.cluster.kill(old)
	}); err != nil {
		return err
	}
	next, err := s.cluster.leader(ctx)
	if err != nil {
		return err
	}
	s.say("node %s leads, and payments go on", next)
	return s.restart(ctx, old)
}

func (s *scenario) killAll(ctx context.Context) error {
	return s.payBatch(ctx, func() error {
		if err := s.cluster.kill(nodeIDs...); err != nil {
			return err
		}
		s.say("kill -9 all %d nodes, with %d payments sent", len(nodeIDs), s.sent)
		return s.restart(ctx, nodeIDs...)
	})
}

// restart shows that a database lags the acks: those rest on raft's log, from
// which a node applies just what follows its database's last commit.
func (s *scenario) restart(ctx context.Context, ids ...string) error {
	if err := s.cluster.start(ids...); err != nil {
		return err
	}
	for _, id := range ids {
		r, err := s.cluster.nodes[id].Ask(ctx, order{})
		if err != nil {
			return err
		}
		s.say("node %s restarts, and its database has %d payments", id, r.Found)
	}
	return nil
}

// repeat plays a caller that has lost its receipts. Its session is new, so only the keys can tell a repeat.
func (s *scenario) repeat(ctx context.Context) error {
	client, err := s.dial(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	for i := 0; i < len(s.books.paid); i += repeatEvery {
		p := s.books.paid[i]
		receipt, err := pay.Submit(ctx, client, p.payment, raftonce.WithKey(p.Ref))
		if err != nil {
			return fmt.Errorf("repeat %s: %w", p.Ref, err)
		}
		if receipt != p.receipt {
			return fmt.Errorf("%s got receipt %d, and its repeat got %d", p.Ref, p.receipt, receipt)
		}
	}
	s.say("%d payments acked; a new client repeats %d under their keys, and gets the same receipts", len(s.books.paid), len(s.books.paid)/repeatEvery)
	return nil
}

func (s *scenario) audit(ctx context.Context) error {
	if err := s.cluster.stop(ctx); err != nil {
		return err
	}
	for _, id := range nodeIDs {
		summary, err := s.books.audit(ledgerPath(s.cluster.dir, id))
		if err != nil {
			return fmt.Errorf("the database of node %s: %w", id, err)
		}
		s.say("node %s, by SQL: %s", id, summary)
	}
	fmt.Fprintln(s.out, "ok: every replica has each payment exactly once, and money is conserved")
	return nil
}

func (s *scenario) say(format string, args ...any) {
	fmt.Fprintf(s.out, "%5.2fs  %s\n", time.Since(s.began).Seconds(), fmt.Sprintf(format, args...))
}
