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

var (
	errOrphan = fmt.Errorf("%w: an item has no session before it", wire.ErrMalformed)
	errOnDisk = errors.New("it is that of a service which keeps its state on disk, and this node's is no Durable")
)

// readSnapshot is the inverse of view.write, and of summary.write: then there are counts,
// and the state has only its head.
func readSnapshot(r io.Reader) (*state, *wire.CountsItem, error) {
	var l loader
	if err := wire.ReadItems(r, l.add); err != nil {
		return nil, nil, err
	}
	s, err := l.finish()
	return s, l.counts, err
}

// readState is readSnapshot for a machine whose state is in memory.
func readState(r io.Reader) (*state, error) {
	s, counts, err := readSnapshot(r)
	if counts != nil {
		return nil, errOnDisk
	}
	return s, err
}

// loader gathers the items of a snapshot, or of rows. The first must be the head.
type loader struct {
	state  *state
	table  session.Rows
	keys   []*wire.KeyItem
	counts *wire.CountsItem
	laned  uint64 // the number of the last effect of a lane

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
	case *wire.LanesItem:
		l.state.lanes.LanesItem = *item
	case *wire.LinkItem:
		l.state.lanes.setLink(*item)
	case *wire.LaneEffectItem:
		if item.Number <= l.laned || item.Number > l.state.lanes.Last {
			return fmt.Errorf("%w: the effects of lanes are out of order", wire.ErrMalformed)
		}
		l.laned = item.Number
		l.state.lanes.push((*wire.EffectItem)(item))
	case *wire.CountsItem:
		l.counts = item
	}
	return nil
}

func (l *loader) finish() (*state, error) {
	sessions, tableErr := session.NewTable(l.table)
	keys, keysErr := dedup.NewKeys(func(yield func(dedup.Key) bool) {
		for more := true; more && len(l.keys) > 0; {
			more = yield(dedup.Key(*queue.Pop(&l.keys))) // so that no key is in memory twice
		}
	})
	if err := cmp.Or(tableErr, keysErr); err != nil {
		return nil, fmt.Errorf("%w: %w", wire.ErrMalformed, err)
	}
	l.state.sessions, l.state.keys = sessions, keys
	l.state.sizeReplies()
	return l.state, nil
}

// CheckSnapshot reads source to its end as Restore would, with no service: of
// that part it checks only the checksums.
func CheckSnapshot(source io.Reader) (p Progress, serviceBytes int64, err error) {
	r := bufio.NewReader(source)
	s, counts, err := readSnapshot(r)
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
	if p = s.progress(); counts != nil {
		p.Sessions, p.Names, p.Keys, p.KeyBytes = counts.Sessions, counts.Names, counts.Keys, counts.KeyBytes
		p.Timers, p.Events, p.Effects, p.Offers = counts.Timers, counts.Events, counts.Effects, counts.Offers
	}
	return p, serviceBytes, nil
}
