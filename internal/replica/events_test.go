package replica_test

import (
	"testing"

	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestEventFloorMakesRoomForWhatItsOwnEntryDelivers(t *testing.T) {
	for name, c := range map[string]struct {
		id       [16]byte
		overflow bool
	}{"its own": {[16]byte{1}, false}, "a stranger's": {[16]byte{2}, true}} {
		n := newNode(t, &list{apply: func(c *fsm.Context, _ []byte) ([]byte, error) {
			if c.Send(1, nil); c.Origin().Kind == fsm.FromSession {
				c.Offer(nil)
			}
			return nil, nil
		}})
		roomForOne := settings
		roomForOne.MaxEventBytes = 1
		n.commit(&roomForOne)
		s := n.open(1)
		subscribe := batch(s, 0, 1)
		subscribe.Commands.Add((&wire.Command{Op: wire.Subscribe}).Encode())
		n.commit(subscribe, batch(s, 0, 2, "one event now, and one with the next entry"))

		received := wire.EventFloor{Subscription: 1, Floor: 1}
		n.commit(&wire.Submit{Session: wire.Session{ID: c.id, Epoch: s.Epoch}, Batch: wire.Batch{Events: received}})
		if got := n.Events(s.Epoch, received); got.Overflowed != c.overflow {
			t.Errorf("after %s floor, the mailbox is %+v", name, got)
		}
	}
}
