package replica

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/raftonce/raftonce/dedup"
	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/wire"
	"github.com/raftonce/raftonce/session"
)

var errOrphan = fmt.Errorf("%w: an item has no session before it", wire.ErrMalformed)

// readState is the inverse of view.write.
func readState(r io.Reader) (*state, error) {
	var l loader
	if err := wire.ReadItems(r, l.add); err != nil {
		return nil, err
	}
	var tableErr, keysErr error
	l.state.sessions, tableErr = session.NewTable(l.table)
	l.state.keys, keysErr = dedup.NewKeys(func(yield func(dedup.Key) bool) {
		for more := true; more && len(l.keys) > 0; {
			more = yield(dedup.Key(*queue.Pop(&l.keys))) // so that no key is in memory twice
		}
	})
	if err := cmp.Or(tableErr, keysErr); err != nil {
		return nil, fmt.Errorf("%w: %w", wire.ErrMalformed, err)
	}
	return l.state, nil
}

// loader gathers the items of a snapshot.
type loader struct {
	state *state
	table session.Rows
	keys  []*wire.KeyItem

	// The latest of each, to which the next items belong. They may be nil.
	session *session.Row
	mailbox *mailbox
}

func (l *loader) add(item wire.Item) error {
	switch item := item.(type) {
	case *wire.Head:
		l.state, l.table.LastEpoch = newState(*item), item.LastEpoch
	case *wire.SessionItem:
		l.table.Sessions = append(l.table.Sessions, session.Row{
			Session: session.Session{ID: item.ID, Epoch: item.Epoch, Name: item.Name, TTL: item.TTL, Renewed: item.Renewed},
			Window:  dedup.WindowRow{Floor: item.Floor},
		})
		l.session, l.mailbox = &l.table.Sessions[len(l.table.Sessions)-1], nil
	case *wire.ReplyItem:
		if l.session == nil {
			return errOrphan
		}
		l.session.Window.Replies = append(l.session.Window.Replies, item.Reply)
	case *wire.MailboxItem:
		if l.session == nil {
			return errOrphan
		}
		l.mailbox = l.state.mailboxes.open(l.session.Epoch, *item)
	case *wire.EventItem:
		if l.mailbox == nil {
			return errOrphan
		}
		l.state.mailboxes.put(l.mailbox, item.Event)
	case *wire.NameItem:
		l.table.Names = append(l.table.Names, session.Name(*item))
	case *wire.KeyItem:
		l.keys = append(l.keys, item)
	case *wire.TimerItem:
		l.state.timers.put(*item)
	case *wire.EffectItem:
		l.state.queueEffect(item)
	case *wire.OfferItem:
		l.state.offers.push(item)
	}
	return nil
}

// CheckSnapshot reads source to its end as Restore would, with no service: of
// that part it checks only the checksums.
func CheckSnapshot(source io.Reader) (p Progress, serviceBytes int64, err error) {
	r := bufio.NewReader(source)
	s, err := readState(r)
	if err != nil {
		return p, 0, err
	}
	if serviceBytes, err = io.Copy(io.Discard, wire.NewSectionReader(r)); err != nil {
		return p, 0, err
	}
	if _, err := r.ReadByte(); err == nil {
		return p, 0, fmt.Errorf("%w: bytes follow the snapshot", wire.ErrMalformed)
	} else if !errors.Is(err, io.EOF) {
		return p, 0, err
	}
	return s.progress(), serviceBytes, nil
}
