package load

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/raftonce/raftonce"
)

const (
	// doubtRounds is how long a command of unknown outcome may still apply. Its
	// session expires far sooner.
	doubtRounds = 4
	// maxViolations bounds those that one check reports: a fault tends to repeat.
	maxViolations = 3
	// minUnknown keeps the few commands of a short round from being taken for all.
	minUnknown = 64
)

type violations []error

func (v *violations) add(format string, args ...any) {
	if len(*v) < maxViolations {
		*v = append(*v, fmt.Errorf(format, args...))
	}
}

// check holds the history against the next lines of the ledger, and then forgets
// all that is settled. It writes to picture if the history is not linearizable.
func (h *History) check(ledger []line, picture string) []error {
	found := slices.Concat(h.checkOnce(ledger), h.checkOffers(ledger), h.checkOutcomes(), h.checkOrder(), h.checkUnderstood(), h.checkLinearizable(picture))
	h.position += uint64(len(ledger))
	for _, l := range ledger {
		if !l.Delivery {
			h.registers[l.ID%registers] = l.ID
		}
	}
	maps.DeleteFunc(h.commands, func(_ uint64, cmd *command) bool {
		cmd.age++
		return cmd.applied != nil || !cmd.mayApply() || cmd.age > doubtRounds
	})
	h.calls = slices.DeleteFunc(h.calls, func(c *call) bool { return h.commands[c.id] == nil })
	h.readings = nil
	return found
}

func (c *command) mayApply() bool {
	return slices.ContainsFunc(c.calls, func(c *call) bool { return !errors.Is(c.err, raftonce.ErrNotApplied) })
}

// checkOnce also tells each command whether it applied, for the other checks.
func (h *History) checkOnce(ledger []line) (v violations) {
	keys := map[string]uint64{}
	for i := range ledger {
		l := &ledger[i]
		switch cmd := h.commands[l.ID]; {
		case l.Delivery:
		case cmd == nil:
			v.add("command %d applied after it had been settled", l.ID)
		case cmd.applied != nil:
			v.add("command %d applied twice", l.ID)
		case cmd.key != "" && keys[cmd.key] != 0:
			v.add("commands %d and %d both applied with the key %q", keys[cmd.key], l.ID, cmd.key)
			fallthrough
		default:
			cmd.applied, cmd.rank, keys[cmd.key] = l, i, l.ID
			h.Totals.Commands++
		}
	}
	return v
}

func (h *History) checkOffers(ledger []line) (v violations) {
	for _, l := range ledger {
		if !l.Delivery {
			if cmd := h.commands[l.ID]; cmd != nil && cmd.offer {
				h.owed = append(h.owed, l.ID)
			}
			continue
		}
		i := slices.Index(h.owed, l.ID)
		if i < 0 {
			v.add("the offer of command %d arrived twice, or out of order", l.ID)
		} else if i > 0 {
			v.add("the offer of command %d was lost or overtaken", h.owed[0])
		}
		h.owed = h.owed[i+1:]
		h.Totals.Offers++
	}
	return v
}

func classes(err error) (n int) {
	for _, matches := range []bool{
		errors.Is(err, raftonce.ErrNotApplied),
		errors.Is(err, raftonce.ErrUnknownOutcome),
		errors.As(err, new(*raftonce.ServiceError)),
	} {
		if matches {
			n++
		}
	}
	return n
}

func (h *History) checkOutcomes() (v violations) {
	for _, c := range h.calls {
		switch {
		case c.err != nil && classes(c.err) != 1:
			v.add("command %d got an error of %d classes: %w", c.id, classes(c.err), c.err)
		case c.impatience != nil && (classes(c.impatience) != 1 || !errors.Is(c.impatience, raftonce.ErrUnknownOutcome)):
			v.add("command %d was still being sent, but its outcome was not called unknown: %w", c.id, c.impatience)
		case !c.accepted && !errors.Is(c.err, raftonce.ErrNotApplied):
			v.add("command %d was not accepted, but its error does not say so: %w", c.id, c.err)
		case c.applied != nil && !c.mayApply():
			v.add("command %d applied, but its caller was told: %w", c.id, c.err)
		case c.acked() && c.applied == nil:
			v.add("command %d was acked, but never applied", c.id)
		case c.acked() && sum(c.reply, c.err) != c.applied.Sum && !errors.Is(c.err, raftonce.ErrTooLarge):
			v.add("command %d was acked with %.80q (%s), which is not what the service returned", c.id, c.reply, fmt.Sprint(c.err))
		}
		h.count(c)
	}
	return v
}

func (h *History) count(c *call) {
	switch {
	case c.age > 0:
	case errors.Is(c.err, raftonce.ErrNotApplied):
		h.Totals.NotApplied++
	case errors.Is(c.err, raftonce.ErrUnknownOutcome):
		h.Totals.Unknown++
	case c != c.calls[slices.IndexFunc(c.calls, func(other *call) bool { return other == c || other.acked() })]:
		h.Totals.Replays++
	}
}

// checkUnderstood keeps a run from passing without having tried the service.
func (h *History) checkUnderstood() (v violations) {
	unknown := 0
	for _, c := range h.calls {
		switch {
		case !c.acked():
		case c.err != nil && strings.Contains(c.err.Error(), raftonce.ErrUnknownCommand.Error()):
			unknown++
		default:
			h.understood = true
		}
	}
	if unknown >= minUnknown && !h.understood {
		v.add("the service knows none of the commands, so nothing of it was checked; for a typed service, use Command.Encode")
	}
	return v
}

// checkOrder leaves out keyed commands, which another session may have run.
func (h *History) checkOrder() (v violations) {
	before := map[int]*call{} // by session
	for _, c := range h.calls {
		if c.key != "" || !c.mayApply() {
			continue
		}
		switch earlier := before[c.session]; {
		case earlier == nil || c.applied == nil:
		case earlier.applied == nil:
			v.add("command %d applied, and left a hole: its session submitted %d first", c.id, earlier.id)
		case earlier.rank > c.rank:
			v.add("commands %d and %d of one session applied out of order", earlier.id, c.id)
		}
		before[c.session] = c
	}
	return v
}
