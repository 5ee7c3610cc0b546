package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"
)

func listSessions(ctx context.Context, t *tool, _ []string) error {
	ctx, cancel := t.within(ctx)
	defer cancel()
	sessions, err := t.client.Sessions(ctx, t.limit)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, s := range sessions {
		name, cursor, events := "-", "-", "-"
		if s.Name != "" {
			name, cursor = word(cmp.Or(string(s.RawName), s.Name)), excerpt(s.Cursor, s.CursorBytes)
		}
		if s.Subscribed {
			events = number(s.Events)
		}
		if s.Live {
			rows = append(rows, []string{number(s.Epoch), name, "live", s.Idle.Round(100 * time.Millisecond).String(), number(s.Last), number(s.Unacked), events, cursor})
		} else {
			rows = append(rows, []string{number(s.Epoch), name, "ended", "-", "-", "-", "-", cursor})
		}
	}
	defer noteLimit(t, len(rows))
	return show(t, sessions, table("ID NAME STATE IDLE COMMANDS UNACKED EVENTS CURSOR", rows))
}

func noteLimit(t *tool, listed int) {
	if listed == t.limit {
		fmt.Fprintf(t.stderr, "There may be more than these %d; raise -limit.\n", listed)
	}
}

func endSession(ctx context.Context, t *tool, args []string) error {
	epoch, err := strconv.ParseUint(args[0], 10, 64)
	if err != nil {
		return usageError(fmt.Sprintf("%q is no session ID; `raftonce sessions list` shows them", args[0]))
	}
	err = t.confirm(ctx, fmt.Sprintf("Session %d will lose its uncollected replies and events, and its client will not learn the outcome of commands in flight.", epoch))
	if err != nil {
		return err
	}
	return order(ctx, t, "ended session "+number(epoch), func(ctx context.Context) error { return t.client.End(ctx, epoch) })
}

func deleteName(ctx context.Context, t *tool, args []string) error {
	name := args[0]
	err := t.confirm(ctx, fmt.Sprintf("The name %q will lose its cursor, and its holder will be ended. A client that takes it again starts with no cursor, and may repeat its input.", name))
	if err != nil {
		return err
	}
	return order(ctx, t, "deleted the name "+word(name), func(ctx context.Context) error { return t.client.DeleteName(ctx, name) })
}
