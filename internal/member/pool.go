package member

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// pooled bounds the idle lines to each member.
const pooled = 3

// dialFunc connects to a member, by its ID and address.
type dialFunc func(ctx context.Context, member raft.Server) (net.Conn, error)

// pool makes calls, on idle lines where it can. It is safe for concurrent use.
type pool struct {
	ctx      context.Context
	dial     dialFunc
	presence *presence

	mu   sync.Mutex
	idle map[raft.Server][]*line // the latest used last
}

// do makes a call, and sends it twice only if an idle line turns out to be dead, as it
// is after the member has restarted. One lost vote would cost a whole election timeout.
func (p *pool) do(c *call) error {
	// A snapshot cannot be read twice, and each copy of a TimeoutNow can depose a leader.
	if c.kind != kindInstallSnapshot && c.kind != kindTimeoutNow {
		if l := p.take(c.to); l != nil {
			if err := p.use(l, c); !errors.Is(err, errBroken) {
				return err
			}
			p.drop(func(to raft.Server, _ *line) bool { return to == c.to })
		}
	}
	link, err := p.dial(p.ctx, c.to)
	if err != nil {
		return fmt.Errorf("%w: %w", errUnreachable, err)
	}
	return p.use(newLine(p.ctx, link), c)
}

func (p *pool) use(l *line, c *call) error {
	start := time.Now()
	refusal, err := l.carry(c)
	p.presence.note(c.to.ID, start, err)
	if err != nil || c.content != nil || !p.put(c.to, l) {
		l.close()
	}
	if err == nil && refusal != "" {
		return errors.New(refusal)
	}
	return err
}

func (p *pool) take(to raft.Server) *line {
	p.mu.Lock()
	defer p.mu.Unlock()
	lines := p.idle[to]
	if len(lines) == 0 {
		return nil
	}
	l := lines[len(lines)-1]
	p.idle[to] = slices.Delete(lines, len(lines)-1, len(lines))
	return l
}

func (p *pool) put(to raft.Server, l *line) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle[to]) >= pooled {
		return false
	}
	l.idle = time.Now()
	p.idle[to] = append(p.idle[to], l)
	return true
}

// drop closes some of the idle lines.
func (p *pool) drop(which func(to raft.Server, l *line) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for to, lines := range p.idle {
		p.idle[to] = slices.DeleteFunc(lines, func(l *line) bool {
			chosen := which(to, l)
			if chosen {
				l.close()
			}
			return chosen
		})
	}
	maps.DeleteFunc(p.idle, func(_ raft.Server, lines []*line) bool { return len(lines) == 0 })
}

// sweep closes the lines that the other side has closed for being idle, until ctx ends.
// Those to a member that has left would never be found dead otherwise.
func (p *pool) sweep() {
	for {
		select {
		case <-time.After(idleTimeout):
			p.drop(func(_ raft.Server, l *line) bool { return time.Since(l.idle) >= idleTimeout })
		case <-p.ctx.Done():
			return
		}
	}
}
