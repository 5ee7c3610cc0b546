package load

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/raftonce/raftonce"
)

// Span is a time in which an operator may have undone whatever was done.
type Span struct{ From, To time.Time }

// errUndone stands in for what a caller was told in such a time.
var errUndone = fmt.Errorf("%w: an operator has gone back to an earlier state", raftonce.ErrUnknownOutcome)

var errSealTooLarge = errors.New("the last command was refused, and another may do")

// Audit ends a round: it reads the witness's ledger, and returns what is wrong
// with the history. picture is where Porcupine may write its HTML.
func (l *Load) Audit(r *rand.Rand, picture string, lost []Span) []error {
	if err := l.forgive(lost); err != nil {
		return []error{err}
	}
	ctx, cancel := context.WithTimeout(context.Background(), l.Tempo.Patience)
	defer cancel()
	var ledger []line
	for ; ; time.Sleep(l.Tempo.Beat) {
		err := l.readLedger(ctx, r, &ledger)
		if err == nil {
			return l.check(ledger, picture)
		}
		if !errors.Is(err, raftonce.ErrSessionExpired) && !errors.Is(err, raftonce.ErrTooManySessions) && !errors.Is(err, errSealTooLarge) {
			return []error{fmt.Errorf("cannot read what was applied: %w", err)}
		}
	}
}

// forgive makes the outcome unknown of each call that overlaps a span. Such a command
// must still apply at most once in the history that is left, and in its session's order.
func (h *History) forgive(lost []Span) error {
	overlaps := func(start, end time.Duration) bool {
		return slices.ContainsFunc(lost, func(s Span) bool { return start <= s.To.Sub(h.began) && end >= s.From.Sub(h.began) })
	}
	for _, c := range h.calls {
		if len(lost) == 0 && c.age == 0 && errors.Is(c.err, raftonce.ErrRestored) {
			return fmt.Errorf("nobody has restored the cluster, but command %d got: %w", c.id, c.err)
		}
		if c.accepted && !errors.Is(c.err, raftonce.ErrUnknownOutcome) && overlaps(c.start, c.end) {
			c.reply, c.err = nil, errUndone
		}
	}
	h.readings = slices.DeleteFunc(h.readings, func(r reading) bool { return overlaps(r.start, r.end) })
	return nil
}

// readLedger submits one more command with an offer, and reads until that has
// arrived. All earlier offers are due by then.
func (l *Load) readLedger(ctx context.Context, r *rand.Rand, ledger *[]line) error {
	client, err := raftonce.Dial(ctx, l.Config("auditor"))
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()

	seal := l.begin(l.newSession(), l.newCommand(l.Command(r), "", !l.Plain))
	if pending := l.submit(ctx, client, seal); pending != nil {
		reply, err := pending.Wait(ctx)
		l.finish(seal, reply, err)
	}
	if !seal.accepted && errors.Is(seal.err, raftonce.ErrTooLarge) {
		return errors.Join(errSealTooLarge, seal.err)
	} else if !seal.acked() {
		return seal.err
	}
	for count := uint64(linesAtOnce); ; {
		reply, err := client.Submit(ctx, request(opRead, l.position+uint64(len(*ledger)), binary.AppendUvarint(nil, count)))
		if errors.Is(err, raftonce.ErrTooLarge) && count > 1 { // for the user's limit
			count /= 2
			continue
		} else if err != nil {
			return err
		}
		lines := parseLines(reply)
		*ledger = append(*ledger, lines...)
		if slices.ContainsFunc(lines, func(l line) bool { return l.ID == seal.id && l.Delivery == seal.offer }) {
			return nil
		}
	}
}
