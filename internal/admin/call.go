package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

const (
	// searchTimeout is when the search for a leader starts no further round. The
	// time that nodes spend on the request does not count.
	searchTimeout = 15 * time.Second
	searchPause   = 100 * time.Millisecond
)

var errNoLeader = errors.New("found no leader; `raftonce status` shows which members are up")

// Client is an operator's end. It is not safe for concurrent use.
type Client struct {
	Addrs  []string // any members
	Dialer tcp.Dialer
	// Progress is told, about once a second, what a slow request is doing.
	Progress func(string)

	// cluster is that of the nodes at Addrs. Addresses get reused, and an order
	// must not follow a redirect into another cluster.
	cluster uuid.UUID
	member  string // its ID, if it is a node that asks
}

// writeError is a failure on the operator's side, for which no node is to blame.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

// exchange sends req, writes any chunks to w, and returns the final answer. It closes link.
func exchange(ctx context.Context, link *tcp.Conn, req request, w io.Writer, progress func(string)) (a answer, err error) {
	defer func() { _ = link.Close() }()
	defer context.AfterFunc(ctx, func() { _ = link.Close() })()
	for err = tcp.SendJSON(link, req); err == nil && !a.Final; {
		if err = link.SetReadDeadline(time.Now().Add(silence)); err == nil {
			a, err = tcp.ReceiveJSON[answer](link, tcp.MaxAnswer)
		}
		if err == nil && a.Chunk {
			var chunk []byte
			if chunk, err = link.ReadFrame(maxChunk); err == nil {
				if _, err := w.Write(chunk); err != nil {
					return a, writeError{err}
				}
			}
		}
		if a.Progress != "" && progress != nil {
			progress(a.Progress)
		}
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return a, err
}

// call has req carried out. If it is an order, an error either matches
// ack.ErrUnknownOutcome or means that the order was not carried out.
func (c *Client) call(ctx context.Context, req request, w io.Writer) (answer, error) {
	if err := tcp.CheckRequest(req); err != nil {
		return answer{}, err
	}
	if err := c.identify(ctx); err != nil {
		return answer{}, err
	}
	a, inDoubt, err := c.search(ctx, req, w)
	if err != nil && inDoubt {
		err = ack.Unknown(err)
	}
	return a, err
}

// search sends req to the first node that answers, and follows redirects. It asks
// again only after a node has sent it elsewhere, or could not be reached at all.
// inDoubt says that some node may have carried it out, whatever later ones said.
func (c *Client) search(ctx context.Context, req request, w io.Writer) (_ answer, inDoubt bool, _ error) {
	giveUp := time.Now().Add(searchTimeout)
	for redirected := false; ; {
		var obstacles []error
		queue := slices.Clone(c.Addrs)
		for i := 0; i < len(queue) && i < len(c.Addrs)+wire.MaxMembers; i++ {
			link, err := c.dialOurs(ctx, queue[i])
			if err != nil {
				obstacles = append(obstacles, err)
				continue
			}
			asked := time.Now()
			a, err := exchange(ctx, link, req, w, c.Progress)
			giveUp = giveUp.Add(time.Since(asked))
			a.inferOutcome(req.Op)
			inDoubt = inDoubt || a.Outcome == unknown
			switch {
			case errors.As(err, new(writeError)):
				return a, inDoubt, err
			case err != nil:
				return a, changesCluster(req.Op), fmt.Errorf("no answer from %s: %w", queue[i], err)
			case a.Redirect:
				redirected = true
				obstacles = append(obstacles, fmt.Errorf("%s: %w", queue[i], a.cause()))
				if a.LeaderAddr != "" && !slices.Contains(queue[:i+1], a.LeaderAddr) {
					queue = slices.Insert(queue, i+1, a.LeaderAddr)
				}
			case a.Error != "":
				return a, inDoubt, a.cause()
			default:
				return a, false, nil
			}
		}
		if !redirected {
			return answer{}, false, unreachable(append(obstacles, context.Cause(ctx)))
		}
		if c.Progress != nil {
			c.Progress("waiting for a leader")
		}
		select {
		case <-time.After(searchPause):
		case <-ctx.Done():
		}
		if ctx.Err() != nil || time.Now().After(giveUp) {
			return answer{}, inDoubt, errors.Join(errNoLeader, errors.Join(obstacles...), context.Cause(ctx))
		}
	}
}

func unreachable(causes []error) error {
	return errors.Join(errors.New("no node answers; check the addresses and the TLS flags"), errors.Join(causes...))
}
