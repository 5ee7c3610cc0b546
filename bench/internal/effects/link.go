package effects

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/bench/internal/await"
	"github.com/raftonce/raftonce/bench/internal/counter"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/system"
)

const (
	// window is the default of a session's.
	window = 4096
	// ahead is how many messages a sender's clients may have emitted that have not arrived.
	ahead = 4 * window
)

// LinkTrial is a receiver of three nodes, and what sends to it.
type LinkTrial struct {
	Dir string
	// Each is how many messages one command of the sending cluster emits. With 0 there is no
	// such cluster, and a client sends the messages itself.
	Each int
	Span load.Span
}

// Link measures the rate at which the receiver applies messages, and checks that each applied once.
func (Trials) Link(t LinkTrial, result *load.Sample) error {
	var counters []*counter.Counter
	receiver, err := start(filepath.Join(t.Dir, "receiver"), system.Replicas, func(cfg *raftonce.Config) {
		counters = append(counters, new(counter.Counter))
		cfg.Service = counters[len(counters)-1]
	})
	sender := receiver
	if err == nil && t.Each > 0 {
		sender, err = start(filepath.Join(t.Dir, "sender"), system.Replicas, func(cfg *raftonce.Config) {
			cfg.Links = map[string]raftonce.ClientConfig{"0": {Addrs: receiver.Addrs, Name: "sender"}}
		})
	}
	if err != nil {
		return err
	}
	arrived := func() uint64 {
		return slices.MaxFunc(counters, func(a, b *counter.Counter) int { return int(a.Applied() - b.Applied()) }).Applied()
	}

	var (
		stop atomic.Bool
		sent uint64
		done = make(chan error)
	)
	go func() {
		ctx, cmd, err := context.Background(), order(0, 1, t.Each), error(nil)
		for i := 0; err == nil && !stop.Load(); i++ {
			for i%16 == 0 && sent > arrived()+ahead && !stop.Load() {
				time.Sleep(time.Millisecond)
			}
			_, err = sender.Client.SubmitAsync(ctx, cmd)
			sent += uint64(max(t.Each, 1))
		}
		done <- errors.Join(err, sender.Client.Flush(ctx))
	}()
	time.Sleep(t.Span.Warmup)
	before, began := arrived(), time.Now()
	time.Sleep(t.Span.Measured)
	result.Rate = float64(arrived()-before) / time.Since(began).Seconds()
	stop.Store(true)
	if err := await.Call(context.Background(), "the last acks", func() error { return <-done }); err != nil {
		return err
	}
	return await.Until(context.Background(), "every message", func() error {
		if arrived() != sent {
			return fmt.Errorf("%d of %d have arrived", arrived(), sent)
		}
		return nil
	})
}
