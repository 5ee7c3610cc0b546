package raftonce_test

import (
	"strings"
	"time"

	"github.com/raftonce/raftonce"
)

// A boxOffice holds a seat for a while, unless it is paid for.
type boxOffice struct{ diary }

func (b *boxOffice) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	if c.Origin().Kind == raftonce.FromTimer {
		b.note("%s is free again", cmd)
		return nil, nil
	}
	switch verb, seat, _ := strings.Cut(string(cmd), " "); verb {
	case "hold":
		c.Schedule(seat, c.Now().Add(time.Hour), []byte(seat))
	case "hurry": // the same key, so this moves the timer
		c.Schedule(seat, c.Now().Add(10*time.Millisecond), []byte(seat))
	case "pay":
		if c.Cancel(seat) {
			b.note("%s is sold", seat)
		}
	default:
		return nil, raftonce.ErrUnknownCommand
	}
	return nil, nil
}

// A service sets, moves and cancels timers by key.
func Example_timers() {
	ctx, client, stop := startDemo(raftonce.Config{Service: new(boxOffice)})
	defer stop()

	for _, cmd := range []string{"hold A1", "hold B2", "pay A1", "hurry B2"} {
		_, err := client.Submit(ctx, []byte(cmd))
		orPanic(err)
	}
	printDiary(ctx, client, 2)
	// Output:
	// A1 is sold
	// B2 is free again
}
