package admin

import (
	"context"
	"errors"
	"io"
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

// End ends a session.
func (c *Client) End(ctx context.Context, epoch uint64) error {
	return c.order(ctx, request{Op: opEnd, Epoch: epoch})
}

// DeleteName deletes a name and its cursor, and ends its holder.
func (c *Client) DeleteName(ctx context.Context, name string) error {
	return c.order(ctx, request{Op: opDeleteName, Name: []byte(name)})
}

// Skip gives up on the oldest waiting effect, which must have this ID.
func (c *Client) Skip(ctx context.Context, id string) error {
	return c.order(ctx, request{Op: opSkip, ID: id})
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
	return list(ctx, c, opSessions, limit, func(a answer) []Session { return a.Sessions }, func(s Session) uint64 { return s.Epoch })
}

// Effects lists up to limit waiting effects, oldest first.
func (c *Client) Effects(ctx context.Context, limit int) ([]Effect, error) {
	return list(ctx, c, opEffects, limit, func(a answer) []Effect { return a.Effects }, func(e Effect) uint64 { return e.Number })
}

func list[T any](ctx context.Context, c *Client, op string, limit int, page func(answer) []T, key func(T) uint64) ([]T, error) {
	all := []T{}
	for req := (request{Op: op}); ; req.After = key(all[len(all)-1]) {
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
