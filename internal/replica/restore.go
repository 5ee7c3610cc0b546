package replica

import (
	"fmt"
	"io"

	"github.com/raftonce/raftonce/internal/dedup"
	"github.com/raftonce/raftonce/internal/session"
	"github.com/raftonce/raftonce/internal/wire"
)

var errOrphan = fmt.Errorf("%w: an item has no session before it", wire.ErrMalformed)

// readState is the inverse of view.write.
func readState(r io.Reader) (*state, error) {
	var (
		s    *state
		last *session.Session
		box  *mailbox
		keys []*dedup.Key
	)
	err := wire.ReadItems(r, func(item wire.Item) error {
		switch item := item.(type) {
		case *wire.Head:
			s = newState(*item)
		case *wire.SessionItem:
			last = &session.Session{
				ID:      item.ID,
				Epoch:   item.Epoch,
				Name:    item.Name,
				TTL:     item.TTL,
				Renewed: item.Renewed,
				Window:  dedup.NewWindow(item.Floor),
			}
			s.sessions.Put(last)
			box = nil
		case *wire.ReplyItem:
			if last == nil {
				return errOrphan
			}
			last.Window.Record(item.Reply)
		case *wire.KeyItem:
			keys = append(keys, (*dedup.Key)(item))
		case *wire.MailboxItem:
			if last == nil {
				return errOrphan
			}
			box = s.subscribe(last.Epoch, *item)
		case *wire.EventItem:
			if box == nil {
				return errOrphan
			}
			s.queueEvent(box, item.Event)
		case *wire.NameItem:
			s.sessions.PutName(session.Name(*item))
		case *wire.TimerItem:
			s.timers.put(*item)
		case *wire.EffectItem:
			s.queueEffect(item)
		case *wire.OfferItem:
			s.queueOffer(item)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	s.keys = dedup.NewKeys(keys)
	return s, nil
}
