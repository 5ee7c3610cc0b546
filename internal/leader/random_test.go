package leader

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestOutcomesOfCallsAreTrueUnderRandomFaults(t *testing.T) {
	for seed := range uint64(150) {
		inBubble(t, nil, func(t *testing.T, n *node) {
			rng := rand.New(rand.NewPCG(seed, 0))
			var (
				results sync.Map
				calls   sync.WaitGroup
				out     []*entry
			)
			for i := range 100 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+rng.IntN(30))*time.Millisecond)
				defer cancel()
				call := []func(context.Context, wire.Record) outcome{n.control, n.command}[rng.IntN(2)]
				calls.Go(func() {
					_, err := call(ctx, &wire.Direct{Command: wire.Command{Body: []byte(strconv.Itoa(i))}}).result()
					results.Store(strconv.Itoa(i), err)
				})
				for len(n.raft.appended) > 0 {
					out = append(out, <-n.raft.appended)
				}
				switch dice := rng.IntN(20); {
				case dice < 5:
					time.Sleep(time.Duration(dice) * time.Millisecond)
				case dice == 5:
					n.raft.deposed.Store(!n.raft.deposed.Load() && rng.IntN(2) == 0)
					select {
					case n.raft.changes <- raft.Observation{}:
					default:
					}
				case len(out) == 0 || dice > 13:
				case dice == 6:
					n.fail(out[0], raft.ErrLeadershipTransferInProgress)
					out = out[1:]
				case dice == 7:
					out[0].err = raft.ErrLeadershipLost // and it commits all the same
					fallthrough
				default:
					n.commit(out[0])
					out = out[1:]
				}
			}
			n.commit(out...)
			n.commitAll()
			calls.Wait()
			n.commitAll()
			results.Range(func(cmd, result any) bool {
				err, _ := result.(error)
				runs := len(slices.DeleteFunc(slices.Clone(n.service.run), func(s string) bool { return s != cmd }))
				not, unknown := errors.Is(err, ack.ErrNotApplied), errors.Is(err, ack.ErrUnknownOutcome)
				if runs > 1 || (err == nil && runs != 1) || (not && runs != 0) || (err != nil && not == unknown) {
					t.Errorf("seed %d: %s ran %d times: %v", seed, cmd, runs, err)
				}
				return true
			})
			if len(n.callSlots) != 0 {
				t.Errorf("seed %d: %d slots are held", seed, len(n.callSlots))
			}
		})
	}
}

func TestAcksAndAnswersComeInOrderWithNoTickToWakeAnyone(t *testing.T) {
	for seed := range uint64(60) {
		tweak := func(cfg *Config) {
			if seed%2 == 0 {
				cfg.Check = func([]byte) error { return nil }
			}
		}
		inBubble(t, tweak, func(t *testing.T, n *node) {
			var all sync.WaitGroup
			done := make(chan struct{})
			clients := []*client{n.open(1), n.open(2), n.open(3)}
			go func() {
				for {
					select {
					case e := <-n.raft.appended:
						n.index++
						e.log.Index = n.index
						e.response = n.cfg.Machine.Apply(&e.log)
						close(e.done)
					case <-done:
						return
					}
				}
			}()
			began := time.Now()
			for i, c := range clients {
				all.Go(func() {
					rng := rand.New(rand.NewPCG(seed, uint64(i)))
					var floor, sent, count uint64
					for round := range uint64(20) {
						for range 1 + rng.IntN(4) {
							b := &wire.Batch{Floor: floor, First: sent + 1}
							for range 1 + rng.IntN(2) {
								sent++
								b.Commands.Add((&wire.Command{}).Encode())
							}
							_ = c.link.WriteMessage(b)
						}
						_ = c.link.WriteMessage(&wire.Query{Number: round + 1, After: sent})
						for ; floor < sent; floor++ {
							heard := <-c.heard
							if _, err := fmt.Sscanf(heard, fmt.Sprintf("ack %d: %%d", floor+1), &count); err != nil {
								t.Errorf("seed %d: heard %q after ack %d", seed, heard, floor)
								return
							}
						}
						heard := <-c.heard
						if answer, _ := strconv.ParseUint(strings.TrimPrefix(heard, "answer: "), 10, 64); answer < count {
							t.Errorf("seed %d: heard %q after the count was %d", seed, heard, count)
						}
					}
				})
			}
			all.Wait()
			if synctest.Wait(); time.Since(began) > 0 {
				t.Errorf("seed %d: something waited %v for a timer", seed, time.Since(began))
			}
			close(done)
		})
	}
}
