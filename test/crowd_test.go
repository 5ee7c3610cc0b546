package test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// visit opens a session, runs one command, and goes without a goodbye.
func visit(ctx context.Context, addr string) (admitted bool, err error) {
	link, _, err := tcp.Dialer{}.Dial(ctx, addr, wire.Hello{Purpose: wire.ForClient}.Encode())
	if err != nil {
		return false, err
	}
	defer func() { _ = link.Close() }()
	if err := errors.Join(link.SetReadDeadline(time.Now().Add(patience)), link.WriteMessage(&wire.Open{ID: uuid.New()})); err != nil {
		return false, err
	}
	verdict, err := link.ReadMessage(wire.MaxFrame)
	if refusal, ok := verdict.(*wire.Ended); ok && refusal.Reason == wire.TooManySessions {
		return false, nil
	}
	if _, ok := verdict.(*wire.Welcome); !ok {
		return false, errors.Join(fmt.Errorf("the verdict is %+v", verdict), err)
	}
	if err = link.WriteMessage(batch(0, 1, "visitor")); err == nil {
		_, err = link.ReadMessage(wire.MaxFrame)
	}
	return true, err
}

func TestCrowdThatVanishesFillsTheTableAndEvictsNobody(t *testing.T) {
	t.Parallel()
	const room, crowd, atOnce = 100, 10_000, 100
	service := newList()
	node := startAlone(t, raftonce.Config{Service: service, SessionTTL: time.Hour, Limits: raftonce.Limits{MaxSessions: room}})
	steady := dial(t, node.Addr())

	var (
		admitted atomic.Int32
		running  sync.WaitGroup
	)
	for range atOnce {
		running.Go(func() {
			for range crowd / atOnce {
				ok, err := visit(t.Context(), node.Addr())
				if err != nil {
					t.Error(err)
					return
				}
				if ok {
					admitted.Add(1)
				}
			}
		})
	}
	running.Wait()

	if sessions := node.Status().Sessions; sessions != room || admitted.Load() != room-1 {
		t.Errorf("%d visitors were admitted, and there are %d sessions; the limit is %d", admitted.Load(), sessions, room)
	}
	submit(t, steady, "steady", fmt.Sprint(room))
	wantItems(t, service, append(slices.Repeat([]string{"visitor"}, room-1), "steady")...)

	if _, err := raftonce.Dial(bounded(t), raftonce.ClientConfig{Addrs: []string{node.Addr()}}); !errors.Is(err, raftonce.ErrTooManySessions) {
		t.Fatalf("with the table full, Dial gave %v", err)
	}
	must(t, steady.Close())
	harness.WaitFor(t, "room", func() bool { return node.Status().Sessions < room })
	submit(t, dial(t, node.Addr()), "later", fmt.Sprint(room+1))
}

func TestClientThatNeverReadsHoldsUpNobodyAndIsCutOff(t *testing.T) {
	t.Parallel()
	large := make([]byte, 64<<10)
	service := &list{then: func(_ *raftonce.Context, cmd string) ([]byte, error) {
		elapse(time.Millisecond) // a slow service
		if cmd == "hog" {
			return large, nil
		}
		return []byte(cmd), nil
	}}
	node := startAlone(t, raftonce.Config{Service: service, SessionTTL: time.Hour})
	hog, others := rawOpen(t, node.Addr()), []*raftonce.Client{dial(t, node.Addr()), dial(t, node.Addr())}

	// Each copy earns the stored replies again, so the hog's acks pile up.
	const hogged = 4
	copies := slices.Repeat(tcp.AppendMessage(nil, batch(0, 1, slices.Repeat([]string{"hog"}, hogged)...)), 8)
	served := 0
	harness.WaitFor(t, "the hog to be cut off", func() bool {
		err := hog.link.WriteFrames(copies)
		for _, client := range others {
			served++
			submit(t, client, fmt.Sprint(served), fmt.Sprint(served))
		}
		return err != nil
	})
	if calls := service.applyCalls(); calls != served+hogged {
		t.Errorf("the service ran %d commands; want %d", calls, served+hogged)
	}
}

func TestClientGetsInBehindEntriesThatEachTakeLongerThanAHandshakeMay(t *testing.T) {
	t.Parallel()
	service := &list{then: func(c *raftonce.Context, cmd string) ([]byte, error) {
		if c.Origin().Kind == raftonce.FromService {
			select {
			case <-time.After(5500 * time.Millisecond):
			case <-t.Context().Done():
				return nil, nil
			}
		}
		c.Offer(nil) // for the next entry
		return nil, nil
	}}
	node := startAlone(t, raftonce.Config{Service: service})
	_, err := node.Apply(bounded(t), nil)
	must(t, err)
	dial(t, node.Addr())
}
