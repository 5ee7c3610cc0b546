package admin

import (
	"context"
	"errors"
	"io"
	"strings"
)

func (c *Client) order(ctx context.Context, req request) error {
	_, err := c.call(ctx, req, io.Discard)
	return err
}

// Add makes a running node a voter, once it has caught up.
func (c *Client) Add(ctx context.Context, id, addr string) error {
	return c.order(ctx, request{Op: opAdd, ID: id, Addr: addr})
}

// Remove takes a member out. A leader hands over first.
func (c *Client) Remove(ctx context.Context, id string) error {
	return c.order(ctx, request{Op: opRemove, ID: id})
}

// Transfer makes id the leader, or any other voter if id is empty, and returns who leads.
func (c *Client) Transfer(ctx context.Context, id string) (string, error) {
	a, err := c.call(ctx, request{Op: opTransfer, ID: id}, io.Discard)
	return a.Leader, err
}

// Mend replaces a follower's state with the leader's. It does no harm to ask again.
func (c *Client) Mend(ctx context.Context, id string) error {
	return c.order(ctx, request{Op: opMend, ID: id})
}

// End ends a session.
func (c *Client) End(ctx context.Context, epoch uint64) error {
	return c.order(ctx, request{Op: opEnd, Epoch: epoch})
}

// DeleteName deletes a name and its cursor, and ends its holder.
func (c *Client) DeleteName(ctx context.Context, name string) error {
	return c.order(ctx, request{Op: opDeleteName, Name: []byte(name)})
}

// Skip gives up on the effect with this ID, which must be the oldest of its lane.
func (c *Client) Skip(ctx context.Context, id string) error {
	return c.order(ctx, request{Op: opSkip, ID: id})
}

// SkipLane gives up on all that waits in a lane.
func (c *Client) SkipLane(ctx context.Context, lane string) error {
	return c.order(ctx, request{Op: opSkipLane, Name: []byte(lane)})
}

// ResetLink ends a link's problem.
func (c *Client) ResetLink(ctx context.Context, lane string) error {
	return c.order(ctx, request{Op: opResetLink, Name: []byte(lane)})
}

// Snapshot has the first node that answers take a snapshot.
func (c *Client) Snapshot(ctx context.Context) (Snapshot, error) {
	a, err := c.call(ctx, request{Op: opSnapshot}, io.Discard)
	return a.Snapshot, err
}

// Backup writes the leader's backup to w.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	_, err := c.call(ctx, request{Op: opBackup}, w)
	return err
}

// Sessions lists up to limit sessions and idle names, by epoch.
func (c *Client) Sessions(ctx context.Context, limit int) ([]Session, error) {
	return list(ctx, c, request{Op: opSessions}, limit, func(a answer) []Session { return a.Sessions }, func(s Session) uint64 { return s.Epoch })
}

// Effects lists up to limit in all: those that have no lane, and then the first of each lane, oldest first.
// The first get at most half of limit, unless there is room.
func (c *Client) Effects(ctx context.Context, limit int) ([]Effect, error) {
	plain, err := c.effects(ctx, request{Op: opEffects}, limit)
	if err != nil {
		return nil, err
	}
	fronts, err := c.effects(ctx, request{Op: opLanes}, limit-min(len(plain), (limit+1)/2))
	if err != nil && !strings.Contains(err.Error(), unknownRequest) { // the first release has no lanes
		return nil, err
	}
	return append(plain[:min(len(plain), limit-len(fronts))], fronts...), nil
}

// Lane lists up to limit effects of one lane, oldest first.
func (c *Client) Lane(ctx context.Context, lane string, limit int) ([]Effect, error) {
	return c.effects(ctx, request{Op: opLane, Name: []byte(lane)}, limit)
}

func (c *Client) effects(ctx context.Context, req request, limit int) ([]Effect, error) {
	return list(ctx, c, req, limit, func(a answer) []Effect { return a.Effects }, func(e Effect) uint64 { return e.Number })
}

func list[T any](ctx context.Context, c *Client, req request, limit int, page func(answer) []T, key func(T) uint64) ([]T, error) {
	all := []T{}
	for ; ; req.After = key(all[len(all)-1]) {
		a, err := c.call(ctx, req, io.Discard)
		if err != nil {
			return nil, err
		}
		if all = append(all, page(a)...); len(page(a)) < maxPage || len(all) >= limit {
			return all[:min(len(all), limit)], nil
		}
	}
}

// statusAt asks one node, whatever its cluster.
func (c *Client) statusAt(ctx context.Context, addr string) (*Status, error) {
	link, _, err := c.dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	a, err := exchange(ctx, link, request{Op: opStatus}, io.Discard, nil)
	if err == nil && a.Status == nil {
		err = errors.New(a.Error)
	}
	return a.Status, err
}
