package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/raftonce/raftonce/internal/admin"
)

func listEffects(ctx context.Context, t *tool, _ []string) (err error) {
	ctx, cancel := t.within(ctx)
	defer cancel()
	var effects []admin.Effect
	if t.lane == "" {
		effects, err = t.client.Effects(ctx, t.limit)
	} else {
		effects, err = t.client.Lane(ctx, t.lane, t.limit)
	}
	if err != nil {
		return err
	}
	var rows [][]string
	for _, e := range effects {
		rows = append(rows, effectRow(e))
	}
	defer noteLimit(t, len(rows))
	return show(t, effects, table("ID EMITTED SERVICE BODY LANE AGE WAITING ATTEMPTS ERROR", rows))
}

func effectRow(e admin.Effect) []string {
	lane, age, waiting, attempts, failure := "-", "-", "-", "-", "-"
	if e.RawLane != nil {
		lane = word(string(e.RawLane))
	} else if e.Lane != "" {
		lane = word(e.Lane)
	}
	if e.Age > 0 {
		age = e.Age.Round(time.Second).String()
	}
	if e.Waiting > 0 {
		waiting, attempts = number(e.Waiting), number(e.Attempts)
	}
	if e.LastError != "" {
		failure = strconv.Quote(e.LastError)
	}
	return []string{e.ID, stamp(e.Emitted), number(e.Service), excerpt(e.Body, e.Bytes), lane, age, waiting, attempts, failure}
}

func skipEffect(ctx context.Context, t *tool, args []string) error {
	if (len(args) == 0) == (t.lane == "") {
		return usageError("effects skip needs ID or -lane, and not both")
	}
	if t.lane != "" {
		if err := t.confirm(ctx, fmt.Sprintf("No effect that waits in lane %s will be tried again, and the service will not be told.", word(t.lane))); err != nil {
			return err
		}
		return order(ctx, t, "skipped all that waited in lane "+word(t.lane), func(ctx context.Context) error { return t.client.SkipLane(ctx, t.lane) })
	}
	id := args[0]
	if err := t.confirm(ctx, fmt.Sprintf("Effect %s will never be tried again, and the service will not be told.", word(id))); err != nil {
		return err
	}
	return order(ctx, t, "skipped effect "+word(id), func(ctx context.Context) error { return t.client.Skip(ctx, id) })
}

func resetLink(ctx context.Context, t *tool, args []string) error {
	lane := args[0]
	loss := fmt.Sprintf("If link %s has stopped, it goes on from what its receiver has now. Messages which that has lost stay lost.", word(lane))
	if err := t.confirm(ctx, loss); err != nil {
		return err
	}
	return order(ctx, t, "reset link "+word(lane), func(ctx context.Context) error { return t.client.ResetLink(ctx, lane) })
}
