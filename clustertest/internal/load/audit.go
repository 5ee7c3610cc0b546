package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/raftonce/raftonce"
)

// Audit ends a round: it reads the witness's ledger, and returns what is wrong
// with the history. picture is where Porcupine may write its HTML.
func (l *Load) Audit(r *rand.Rand, picture string) []error {
	ctx, cancel := context.WithTimeout(context.Background(), l.Patience)
	defer cancel()
	var ledger []line
	for {
		err := l.readLedger(ctx, r, &ledger)
		if err == nil {
			return l.check(ledger, picture)
		}
		if !errors.Is(err, raftonce.ErrSessionExpired) {
			return []error{fmt.Errorf("cannot read what was applied: %w", err)}
		}
	}
}

// readLedger submits one more command with an offer, and reads until that has
// arrived. All earlier offers are due by then.
func (l *Load) readLedger(ctx context.Context, r *rand.Rand, ledger *[]line) error {
	client, err := raftonce.Dial(ctx, l.Config("auditor"))
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()

	seal := l.begin(l.newSession(), l.newCommand(l.Command(r), "", true))
	if pending := l.submit(ctx, client, seal); pending != nil {
		reply, err := pending.Wait(ctx)
		l.finish(seal, reply, err)
	}
	if !seal.acked() {
		return seal.err
	}
	for {
		reply, err := client.Submit(ctx, request(opRead, l.position+uint64(len(*ledger)), nil))
		if err != nil {
			return err
		}
		lines := parseLines(reply)
		*ledger = append(*ledger, lines...)
		if slices.Contains(lines, line{ID: seal.id, Delivery: true}) {
			return nil
		}
	}
}
