package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/raftonce/raftonce"
)

// transfersBetween is how many go through before each kill, and after the last.
const transfersBetween = 1500

type scenario struct {
	out       io.Writer
	began     time.Time
	hosts     *hosts
	merchants map[string]*merchant
	customers *customers
}

func (s *scenario) say(format string, args ...any) {
	fmt.Fprintf(s.out, "%5.2fs  %s\n", time.Since(s.began).Seconds(), fmt.Sprintf(format, args...))
}

// until polls, since other processes give no signal.
func until(ctx context.Context, done func() (bool, error)) error {
	for {
		if is, err := done(); is || err != nil {
			return err
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *scenario) play(ctx context.Context) (err error) {
	c := s.customers
	for shard, addrs := range s.hosts.Addrs {
		if c.clients[shard], err = raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: addrs, Logger: slog.New(slog.DiscardHandler)}); err != nil {
			return err
		}
		defer func() { _ = c.clients[shard].Close() }()
	}
	s.say("started %d shards on %d hosts, and %d shops, of which %s is dead", shardCount, hostCount, len(c.shops), c.shops[0])

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var paying sync.WaitGroup
	for i := range customerCount {
		paying.Go(func() {
			if err := c.pay(ctx, customer(i)); err != nil {
				fail(err)
			}
		})
	}
	if err := s.killLeaders(ctx); err != nil {
		fail(err)
	}
	c.stop.Store(true)
	if paying.Wait(); ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return s.closeBooks(ctx)
}

func (s *scenario) killLeaders(ctx context.Context) error {
	for shard := 0; ; shard++ {
		goal := s.customers.acked.Load() + transfersBetween
		if err := until(ctx, func() (bool, error) { return s.customers.acked.Load() >= goal, nil }); err != nil || shard == shardCount {
			return err
		}
		host, err := s.hosts.leader(ctx, shard)
		if err != nil {
			return err
		}
		s.say("after %d transfers, kill -9 of host %d, which leads %s", s.customers.acked.Load(), host, shardName(shard))
		if err := errors.Join(s.hosts.processes[host].Kill(), s.hosts.start(host)); err != nil {
			return err
		}
	}
}

func (s *scenario) closeBooks(ctx context.Context) error {
	var b books
	err := until(ctx, func() (_ bool, err error) {
		var shards [shardCount]bank
		for i, client := range s.customers.clients {
			if shards[i], err = audit.Ask(ctx, client, struct{}{}); err != nil {
				return false, err
			}
		}
		b = gather(shards[:]...)
		return b.settled(s.merchants), nil
	})
	if err != nil {
		return err
	}
	s.say("%d transfers moved %d between shards, and %d arrived; the accounts hold %d", s.customers.acked.Load(), b.sent, b.received, b.total())
	for _, shop := range s.customers.shops {
		webhooks, requests := s.merchants[shop].counts()
		s.say("%s was paid %d times, and got %d webhooks in %d requests", shop, b.paid[shop], webhooks, requests)
	}
	if err := b.check(s.customers.balances, s.merchants); err != nil {
		return err
	}
	fmt.Fprintln(s.out, "ok: money is conserved, and every shop that is up has had all its webhooks")
	return nil
}
