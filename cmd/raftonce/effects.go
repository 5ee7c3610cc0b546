package main

import (
	"context"
	"fmt"
)

func listEffects(ctx context.Context, t *tool, _ []string) error {
	ctx, cancel := t.within(ctx)
	defer cancel()
	effects, err := t.client.Effects(ctx, t.limit)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, e := range effects {
		rows = append(rows, []string{e.ID, stamp(e.Emitted), number(e.Service), excerpt(e.Body, e.Bytes)})
	}
	defer noteLimit(t, len(rows))
	return show(t, effects, table("ID EMITTED SERVICE BODY", rows))
}

func skipEffect(ctx context.Context, t *tool, args []string) error {
	id := args[0]
	if err := t.confirm(ctx, fmt.Sprintf("Effect %s will never be tried again, and the service will not be told.", word(id))); err != nil {
		return err
	}
	return order(ctx, t, "skipped effect "+word(id), func(ctx context.Context) error { return t.client.Skip(ctx, id) })
}
