package outbox

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/raftonce/raftonce/internal/client"
	"github.com/raftonce/raftonce/internal/queue"
	"github.com/raftonce/raftonce/internal/replica"
	"github.com/raftonce/raftonce/internal/wire"
)

// A link waits this long for its receiver, and then starts again. Each time in a row that it does so, it
// waits twice as long, or a large message might never get through a narrow line.
const (
	minPatience = 10 * time.Second
	maxPatience = 16 * minPatience
)

// A link that has been fenced so often in a row is taken to fight for its name, and not to have
// met a deposed leader. It counts as up again after an ack, or when it has kept a session for that long.
const (
	fightFences = 3
	fightOver   = 2 * maxPause
)

var errOldReceiver = errors.New("the receiver runs a release that has no links; upgrade it")

// link sends one lane to another cluster. After any failure it opens a new session, and
// learns from that one's cursor where to go on: the one way to recover.
type link struct {
	lane    string
	books   *books
	courier *Courier
	cfg     client.Config
	news    queue.Bell // the lane has changed
	hurry   queue.Bell // and by an operator's hand
	health  linkHealth

	patience time.Duration
	fenced   int // sessions in a row that another has ended before they were of any use
}

// run works until ctx ends.
func (l *link) run(ctx context.Context) {
	for l.books.lane(l.lane, 0, 0).Link == nil { // the mark has the link's identity
		select {
		case <-l.news:
		case <-ctx.Done():
			return
		}
	}
	for l.patience = minPatience; ; {
		err := l.converse(ctx)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, errSkipped) {
			continue
		}
		if errors.Is(err, wire.ErrFenced) {
			l.fenced++
			err = fmt.Errorf("%w; if that goes on, give each link a Name of its own", err)
		}
		if errors.Is(err, context.DeadlineExceeded) {
			l.patience = min(2*l.patience, maxPatience)
		}
		l.courier.noteFailure("a link has failed, and will be tried again", "lane", l.lane, "error", err)
		select {
		case <-time.After(pauseAfter(max(l.health.noteFailure(err), l.fenced))):
		case <-l.hurry:
		case <-ctx.Done():
			return
		}
	}
}

// converse is the life of one session.
func (l *link) converse(ctx context.Context) error {
	opening, cancel := context.WithTimeout(ctx, l.patience)
	defer cancel()
	session, err := client.Dial(opening, l.cfg)
	if err != nil {
		return err
	}
	defer session.Abort()
	if !session.SpeaksLinks() {
		return errOldReceiver
	}
	select {
	case <-l.hurry: // whatever that was for, the comparison will see it
	default:
	}
	// This finishes nothing. It keeps the record of an earlier ack from coming after the comparison.
	if err := l.books.finishAndWait(ctx, &wire.Handled{Lane: l.lane}); err != nil {
		return err
	}
	lane := l.books.lane(l.lane, 0, math.MaxInt)
	if lane.Link == nil {
		return errNoMark
	}
	c, err := openCursor(opening, session, lane.Link)
	if err != nil {
		return err
	}
	found, err := c.compare(lane)
	if err == nil {
		err = l.record(ctx, lane, c, found)
	}
	if err != nil {
		return err
	}
	return (&stream{link: l, session: session, cursor: c, encoded: c.Append(nil)}).run(ctx)
}

// openCursor reads a session's cursor. If there is none yet, it makes one: that takes the name,
// and gives the receiver an identity before any message goes there.
func openCursor(ctx context.Context, session *client.Client, link *wire.LinkItem) (*cursor, error) {
	if stored := session.Cursor(); len(stored) > 0 {
		decoded, err := wire.DecodeLinkCursor(stored)
		if err != nil {
			return nil, errOtherSender
		}
		return &cursor{decoded}, nil
	}
	if link.Receiver != 0 {
		return nil, errOtherReceiver
	}
	c := &cursor{wire.LinkCursor{Sender: link.Sender, Receiver: rand.Uint64() | 1}}
	p, err := session.Submit(ctx, &wire.Command{Op: wire.SetCursor, Expect: []byte{}, Cursor: c.Append(nil)})
	if err != nil {
		return nil, err
	}
	if !p.Await(ctx) {
		return nil, fmt.Errorf("the receiver has not answered: %w", ctx.Err())
	}
	_, err = p.Result()
	return c, err
}

// record puts in the log what a comparison has found, before any message is sent on the strength of it.
func (l *link) record(ctx context.Context, lane replica.Lane, c *cursor, found comparison) error {
	if found.had > 0 {
		had := &wire.Handled{Lane: l.lane, Position: lane.Effects[found.had-1].Position, Outcome: wire.Delivered}
		if err := l.books.finishAndWait(ctx, had); err != nil {
			return err
		}
	}
	if found.ahead {
		l.courier.log.Warn("a link's receiver has had messages that a restore has undone here; the link goes on", "lane", l.lane)
	} else if lane.Link.Receiver != 0 && !lane.Link.Accepts {
		return nil
	}
	return l.books.Append(ctx, &wire.Bind{Lane: l.lane, Receiver: c.Receiver, Delivered: c.latest(), Ahead: found.ahead})
}
