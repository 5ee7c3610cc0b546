package admin

import (
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce/internal/outbox"
)

func TestEffectIsStuckOnlyPastABound(t *testing.T) {
	now := time.Unix(1e9, 0)
	for _, c := range []struct {
		turn outbox.Turn
		age  time.Duration
		want string
	}{
		{outbox.Turn{Attempts: outbox.StuckFailures, Failures: outbox.StuckFailures - 1, Lasted: outbox.StuckTurn - 1}, stuckAge - 1, ""},
		{outbox.Turn{Attempts: 8, Failures: outbox.StuckFailures, LastError: "500\n"}, time.Minute, `(age 1m0s, attempts 8, last error "500\n"): it keeps failing`},
		{outbox.Turn{Attempts: 3, Failures: 2, Lasted: outbox.StuckTurn}, time.Minute, "it keeps failing"},
		{outbox.Turn{NoHandler: true}, 0, "set Config.Effects"},
		{outbox.Turn{Attempts: 1, Lasted: outbox.StuckTurn}, -time.Hour, "(age 30s, attempts 1): it has been in its handler for 30s"},
		{outbox.Turn{Lasted: outbox.StuckTurn}, time.Minute, "earlier term"},
		{outbox.Turn{Attempts: 1}, stuckAge, "make the handler faster"},
	} {
		c.turn.Emitted = now.Add(-c.age)
		if got := stuck(&c.turn, now); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("of %+v, got %q; want %q", c.turn, got, c.want)
		}
	}
}
