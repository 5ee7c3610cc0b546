package test

import (
	"fmt"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
)

func TestServicesOfAGroupHaveTheirOwnTimerKeys(t *testing.T) {
	t.Parallel()
	var heard []string
	member := func(position int) *list {
		return &list{then: func(c *raftonce.Context, cmd string) ([]byte, error) {
			switch {
			case c.Origin().Kind == raftonce.FromTimer:
				heard = append(heard, fmt.Sprintf("%d heard %s from %d", position, cmd, c.Origin().Service))
			case cmd == "set":
				c.Schedule("shared", c.Now().Add(time.Hour), fmt.Append(nil, "timer", position))
			case position == 1:
				return fmt.Append(nil, c.Cancel("shared")), nil
			}
			return nil, raftonce.ErrUnknownCommand
		}}
	}
	node := startAlone(t, raftonce.Config{Service: raftonce.Group(member(0), member(1), member(2))})
	client := dial(t, node.Addr())
	accept(t, client, "set")
	submit(t, client, "cancel", "true")
	submit(t, client, "cancel", "false")
	setLogTime(t, node, time.Now().Add(2*time.Hour))

	wantItems(t, &list{items: heard},
		"0 heard timer0 from 0", "1 heard timer0 from 0", "2 heard timer0 from 0",
		"0 heard timer2 from 2", "1 heard timer2 from 2", "2 heard timer2 from 2")
}

func TestEachServiceOfAGroupEmitsObservesAndMayAnswer(t *testing.T) {
	t.Parallel()
	var world outside
	first, second := registrar{newScript()}, registrar{newScript()}
	node := startAlone(t, raftonce.Config{Service: raftonce.Group(newList(), first, second), Effects: world.handle})
	client := dial(t, node.Addr())
	subscription := subscribe(t, client)

	cmd := sends(client, "event")[0] + ";effect effect"
	submit(t, client, cmd, "1")
	wantEvents(t, subscription, "event", "event")
	awaitEffectsDone(t, node)
	wantBodies(t, firstOfEach(world.all()), "effect", "effect")
	if calls := world.all(); calls[0].Service != 1 || calls[1].Service != 2 {
		t.Errorf("the effects came from services %d and %d; want 1 and 2", calls[0].Service, calls[1].Service)
	}
	wantItems(t, first.list, `1 "" opened`, cmd)
	wantItems(t, second.list, `1 "" opened`, cmd)

	wantAnswer(t, client, "count", "2")
	_, err := client.Query(bounded(t), []byte("for none of them"))
	wantOutcome(t, err, errApplied)
}
