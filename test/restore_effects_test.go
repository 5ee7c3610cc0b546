package test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
)

// The first effect has had its report, and the record that finishes the second waits for raft beside the Restore.
// Raft takes either first. Both effects wait in the restored state.
func TestRecordFromBeforeARestoreTakesNoEffectThatOwesAReport(t *testing.T) {
	for _, lane := range []string{"", "lane"} {
		t.Run(lane, func(t *testing.T) {
			var open atomic.Int64 // the handler holds up those with a higher number
			configure := func(c *raftonce.Config) {
				c.Service.(*slowList).then = func(c *raftonce.Context, cmd string) ([]byte, error) {
					number, emits := strings.CutPrefix(cmd, "emit ")
					switch {
					case emits && lane == "":
						c.Effect([]byte(number))
					case emits:
						return nil, c.EffectOn(lane, []byte(number))
					}
					return nil, nil
				}
				c.Effects = func(ctx context.Context, e raftonce.Effect) error {
					var number int64
					_, err := fmt.Sscan(string(e.Body), &number)
					for number > open.Load() && ctx.Err() == nil {
						time.Sleep(time.Millisecond)
					}
					if number%2 == 1 {
						e.Report(fmt.Append(nil, "report ", number))
					}
					return errors.Join(err, ctx.Err())
				}
			}
			inBubble(t, configure, func(t *testing.T, b *bubble) {
				leader, _, _ := b.roles()
				for first := int64(1); first < 40; first += 2 {
					for _, number := range []int64{first, first + 1} {
						_, err := leader.Apply(bounded(t), fmt.Append(nil, "emit ", number))
						must(t, err)
					}
					meta, state := earlierState(t, leader)
					reported := func() bool { return slices.Contains(leader.service.all(), fmt.Sprint("report ", first)) }
					open.Store(first)
					b.within(time.Second, "the report", reported)

					leader.disk.writes.set(100 * time.Millisecond)
					leader.Raft().Barrier(0) // keeps raft's main loop busy
					time.Sleep(time.Millisecond)
					open.Store(first + 1)
					must(t, leader.Raft().Restore(meta, state, 0))
					leader.disk.writes.set(0)
					b.within(time.Minute, fmt.Sprint("the restored state to get report ", first), reported)
					time.Sleep(heartbeatTimeout)
				}
			})
		})
	}
}
