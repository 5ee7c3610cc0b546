package load

import (
	"errors"
	"sync"
	"time"

	"github.com/raftonce/raftonce"
)

// A command is what must apply at most once. Only a keyed one has several calls.
type command struct {
	id    uint64
	key   string
	offer bool
	body  []byte // with the witness's header
	calls []*call

	// The checks set these.
	applied *line
	rank    int // its place in the ledger
	age     int // in rounds
}

// takeBody returns the body for a call, and keeps it only if another may follow. Those of a long round would fill the memory.
func (c *command) takeBody() []byte {
	body := c.body
	if c.key == "" {
		c.body = nil
	}
	return body
}

func (c *command) options() []raftonce.SubmitOption {
	if c.key == "" {
		return nil
	}
	return []raftonce.SubmitOption{raftonce.WithKey(c.key)}
}

// A call is one submission of a command, as its caller saw it.
type call struct {
	*command
	session    int
	start, end time.Duration
	accepted   bool
	impatience error // from a Wait that was cut short
	reply      []byte
	err        error
}

func (c *call) acked() bool {
	return c.err == nil || errors.As(c.err, new(*raftonce.ServiceError))
}

// History is what the callers of one round were told, and what is still open
// from earlier rounds. So its size does not grow with the length of a run.
type History struct {
	began time.Time

	mu       sync.Mutex
	lastID   uint64
	sessions int
	commands map[uint64]*command
	calls    []*call // in each session's order
	readings []reading

	// Only the checks use these, and no caller runs meanwhile.
	position   uint64 // lines of the ledger that have been checked
	registers  [registers]uint64
	owed       []uint64 // offers that have not arrived, oldest first
	understood bool     // the service has known some command
	Totals     Totals
}

// Totals counts what has been checked.
type Totals struct {
	Commands   int // applied
	Offers     int // delivered
	Queries    int // answered
	Reads      int // by Node.Query
	Replays    int // acks for a key beyond the first
	NotApplied int // calls
	Unknown    int // calls that ended so
}

// NewHistory returns an empty history.
func NewHistory() *History {
	return &History{began: time.Now(), commands: map[uint64]*command{}}
}

func (h *History) now() time.Duration { return time.Since(h.began) }

func (h *History) newSession() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sessions++
	return h.sessions
}

func (h *History) newCommand(body []byte, key string, offer bool) *command {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastID++
	op := byte(opRun)
	if offer {
		op = opRunAndOffer
	}
	cmd := &command{id: h.lastID, key: key, offer: offer, body: request(op, h.lastID, body)}
	h.commands[cmd.id] = cmd
	return cmd
}

// begin must be called before the command is submitted.
func (h *History) begin(session int, cmd *command) *call {
	c := &call{command: cmd, session: session, start: h.now()}
	h.mu.Lock()
	defer h.mu.Unlock()
	cmd.calls, h.calls = append(cmd.calls, c), append(h.calls, c)
	return c
}

func (h *History) finish(c *call, reply []byte, err error) {
	c.reply, c.err, c.end = reply, err, h.now()
}

func (h *History) noteReading(read reading) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.readings = append(h.readings, read)
	if read.onNode {
		h.Totals.Reads++
	} else {
		h.Totals.Queries++
	}
}
