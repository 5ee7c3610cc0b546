package test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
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

// alarm sets a timer under a key that every alarm uses, when it is told to.
func alarm(name string, rang *list) *list {
	return &list{then: func(c *raftonce.Context, cmd string) ([]byte, error) {
		switch {
		case c.Origin().Kind == raftonce.FromTimer && cmd == name:
			_, _ = rang.Apply(c, fmt.Appendf(nil, "%s from %d", name, c.Origin().Service))
		case cmd == "set" || cmd == "set "+name:
			c.Schedule("shared", c.Now().Add(time.Hour), []byte(name))
		case cmd == "cancel "+name:
			return fmt.Append(nil, c.Cancel("shared")), nil
		}
		return nil, raftonce.ErrUnknownCommand
	}}
}

// around is a service that passes each command on, and then looks at it itself.
type around struct {
	raftonce.Service
	own *list
}

func (a around) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	reply, err := a.Service.Apply(c, cmd)
	_, _ = a.own.Apply(c, cmd)
	return reply, err
}

func nestedAlarms(rang *list) raftonce.Service {
	inner := raftonce.Group(alarm("b", rang), alarm("c", rang), alarm("d", rang))
	return raftonce.Group(alarm("a", rang), around{inner, alarm("wrapper", rang)})
}

func TestServicesOfAGroupWithinAGroupHaveTheirOwnTimerKeys(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	node := startAlone(t, raftonce.Config{Dir: dir, Service: nestedAlarms(newList())})
	client := dial(t, node.Addr())
	accept(t, client, "set")
	submit(t, client, "cancel c", "true")
	must(t, errors.Join(client.Close(), node.Raft().Snapshot().Error(), node.Close()))

	rang := newList()
	node = startAlone(t, raftonce.Config{Dir: dir, Service: nestedAlarms(rang)})
	setLogTime(t, node, time.Now().Add(2*time.Hour))
	wantItems(t, rang, "a from 0", "b from 0", "d from 2", "wrapper from 1")
}

func TestTimersOfFormat1ReplayAsTheyDidAndCanBeCancelledLater(t *testing.T) {
	t.Parallel()
	rang := newList()
	machine, index := fsm.New(nestedAlarms(rang), quiet), uint64(0)
	apply := func(wall time.Duration, records ...wire.Record) {
		index++
		machine.Apply(&raft.Log{Index: index, Data: harness.Entry(&wire.Entry{Wall: int64(wall), Records: records})})
	}
	say := func(cmd string) wire.Record { return &wire.Direct{Command: wire.Command{Body: []byte(cmd)}} }

	apply(0, &wire.Settings{MaxMessageBytes: 100, MaxTimers: 100}, say("set a"), say("set b"), say("set c"), say("set d"))
	apply(0, &wire.Versions{Format: 2}, say("cancel c"), say("set d"))
	apply(2 * time.Hour)
	wantItems(t, rang, "b from 0", "d from 2") // b has replaced a's, as on a node of the first release
}
