package raftonce

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/client"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// ClientConfig configures a [Client]. Only Addrs is required.
type ClientConfig struct {
	// Addrs has the host:port of any members. The client finds the rest, and
	// the leader.
	Addrs []string

	// Name, of up to 256 bytes, makes the session one that a restarted process can
	// resume: see [WithCursor]. Dial fences any other client that has the name.
	Name string

	// Reopen makes the client open a new session when its own has expired. What
	// was in flight is settled with [ErrSessionExpired], and is not sent again; so
	// order holds only within each session. It cannot be used with Name.
	Reopen bool

	// TLS has the client's certificate and the RootCAs, for a cluster with
	// [Security].TLS.
	TLS *tls.Config

	// Dial opens connections, and must return when ctx ends: Close waits for it.
	// The default is TCP.
	Dial func(ctx context.Context, addr string) (net.Conn, error)

	// Logger hears of reconnections and reopened sessions. The default is slog.Default.
	Logger *slog.Logger
}

// Client is one session with a cluster. It follows the leader, and sends each
// command until it has an ack. Commands are decided in the order accepted.
//
// It is safe for concurrent use, and one is enough for thousands of goroutines.
// It keeps no reference to a command once a call has returned.
type Client struct {
	c *client.Client
}

// Dial opens a session. It waits for a leader until ctx ends; ctx has no hold
// on the client after that.
func Dial(ctx context.Context, cfg ClientConfig) (*Client, error) {
	resolved, err := cfg.resolve()
	if err != nil {
		return nil, fmt.Errorf("raftonce: %w", err)
	}
	c, err := client.Dial(ctx, resolved)
	if err != nil {
		return nil, err
	}
	return &Client{c}, nil
}

// NewClient returns a client for a server that must stay up, whatever becomes of the cluster. It returns at once,
// and opens a session in the background; calls wait for that until their context ends. It opens another whenever
// it has lost one, to an expiry, an operator or a restore, so only [Client.Close] ends it.
//
// What was in flight is then settled as with [ClientConfig].Reopen. Give each command a key, so that
// it is safe to submit it again. cfg must have no Name.
func NewClient(cfg ClientConfig) (*Client, error) {
	if cfg.Name != "" {
		return nil, errors.New("raftonce: NewClient cannot take a Name, whose cursor is of one session; use Dial")
	}
	resolved, err := cfg.resolve()
	if err != nil {
		return nil, fmt.Errorf("raftonce: %w", err)
	}
	return &Client{client.Start(resolved)}, nil
}

func (cfg ClientConfig) resolve() (none client.Config, _ error) {
	addrs, err := tcp.DialAddresses(cfg.Addrs)
	if err == nil && len(addrs) == 0 {
		err = errors.New("it is empty; give the host:port of at least one member")
	}
	if err != nil {
		return none, fmt.Errorf("ClientConfig.Addrs: %w", err)
	}
	if len(cfg.Name) > wire.MaxLabel {
		return none, fmt.Errorf("ClientConfig.Name: %w", wire.TooLarge("a name", len(cfg.Name), wire.MaxLabel))
	}
	if cfg.Name != "" && cfg.Reopen {
		return none, errors.New("ClientConfig.Reopen cannot be used with Name: the cursor would pass " +
			"commands that were lost; Dial again instead, and go on from Cursor")
	}
	return client.Config{
		Name:   cfg.Name,
		Reopen: cfg.Reopen,
		Addrs:  addrs,
		Dialer: tcp.Dialer{Connect: cfg.Dial, TLS: cfg.TLS},
		Log:    orDefault(cfg.Logger),
	}, nil
}

// Submit runs cmd once, and returns the service's reply. An error is exactly
// one of [ErrNotApplied], [ErrUnknownOutcome] and [*ServiceError].
//
// If ctx ends after the command was accepted, the client goes on sending it,
// and the error is a [*PendingError].
func (c *Client) Submit(ctx context.Context, cmd []byte, opts ...SubmitOption) ([]byte, error) {
	p, err := c.SubmitAsync(ctx, cmd, opts...)
	if err != nil {
		return nil, err
	}
	return p.Wait(ctx)
}

// SubmitAsync accepts cmd, and returns without waiting for its ack. While as much
// awaits an ack as [Limits].WindowCommands or WindowBytes allows, it waits until ctx ends. An error is
// always [ErrNotApplied].
func (c *Client) SubmitAsync(ctx context.Context, cmd []byte, opts ...SubmitOption) (*Pending, error) {
	full, err := command(cmd, opts)
	if err != nil {
		return nil, ack.NotApplied(err)
	}
	p, err := c.c.Submit(ctx, &full)
	return (*Pending)(p), err
}

// Query asks the service, which must be a [Querier]. It is linearizable, and also
// sees every command that this client had accepted before.
//
// A query changes nothing, so it is always safe to ask again. An error is the
// service's own [*ServiceError], or else [ErrNotApplied] with its cause.
func (c *Client) Query(ctx context.Context, query []byte) ([]byte, error) {
	return c.c.Query(ctx, query)
}

// Cursor returns the named session's cursor as Dial found it: that of the last
// command with one to be decided, refused or not. It is nil if there is none, or if
// that was empty.
func (c *Client) Cursor() []byte { return c.c.Cursor() }

// DeleteName deletes the client's name and its cursor, after the commands
// accepted so far. The session goes on without a name. Errors are as for Submit.
func (c *Client) DeleteName(ctx context.Context) error {
	p, err := c.c.Submit(ctx, &wire.Command{Op: wire.DeleteName})
	if err == nil {
		_, err = (*Pending)(p).Wait(ctx)
	}
	return err
}

// Flush waits until every command accepted so far has been acked, whatever its
// reply. If ctx or the session ends first, it returns [ErrUnknownOutcome].
//
// With [ClientConfig].Reopen, a later Flush starts afresh once one has reported a
// loss. Goroutines that share such a client must each Wait for their own commands.
func (c *Client) Flush(ctx context.Context) error { return c.c.Flush(ctx) }

// Session returns the number by which services know this client's session: its epoch. It is 0 while a client from
// [NewClient] has none.
func (c *Client) Session() SessionID { return SessionID(c.c.Session()) }

// ClientStats counts what a client has done to ride out faults.
type ClientStats struct {
	Connected  bool   // it has a connection to a leader, as far as it knows
	Sessions   uint64 // opened
	Reconnects uint64 // times that it has carried a session to a new connection
	Resends    uint64 // copies of commands that it has sent again
	InFlight   int    // commands that await an ack
}

// Stats returns the counts so far.
func (c *Client) Stats() ClientStats { return ClientStats(c.c.Stats()) }

// Done is closed when the client has ended, and every [Pending] is settled. A
// client ends when it is closed or loses its session; an outage does not end it.
// So it is no lease: a client that is cut off hears of its expiry only afterwards.
func (c *Client) Done() <-chan struct{} { return c.c.Done() }

// Err is nil until Done is closed, and then says why: for example [ErrClosed]
// or [ErrSessionExpired].
func (c *Client) Err() error { return c.c.Err() }

// Close waits up to 2 seconds for acks, and up to 1 more to end the session.
// What has no ack by then is settled with [ErrClosed]. A name and its cursor
// stay. Close returns nil: to learn whether all was acked, call [Client.Flush] first.
func (c *Client) Close() error {
	c.c.Close()
	return nil
}
