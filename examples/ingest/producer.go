package main

import (
	"context"
	"fmt"

	"github.com/raftonce/raftonce"
)

const producerName = "ingest"

// dialProducer takes over the producer's name, and returns how far its earlier
// holders got. They are fenced, so nothing that they sent can apply from now on.
func dialProducer(ctx context.Context, addr string) (*raftonce.Client, tally, error) {
	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{addr}, Name: producerName})
	if err != nil {
		return nil, tally{}, err
	}
	cursor, err := decodeTally(client.Cursor())
	if err != nil {
		_ = client.Close()
		return nil, tally{}, err
	}
	return client, cursor, nil
}

// produce submits the lines that follow cursor, through line number last. It
// does not wait for their acks.
func produce(ctx context.Context, client *raftonce.Client, path string, cursor tally, last uint64) error {
	var read tally
	for line, err := range readLines(path) {
		if err != nil {
			return err
		}
		// Earlier lines are read again, because a cursor is only good for the input it came from.
		read.add(line)
		if read.lines == cursor.lines && read != cursor {
			return fmt.Errorf("%q has changed within the %d lines already ingested; put it back, or use a new -dir", path, cursor.lines)
		}
		if read.lines <= cursor.lines {
			continue
		}
		if read.lines > last {
			break
		}
		// Stop at a refusal: the next line's cursor would pass over this one for good.
		if _, err := client.SubmitAsync(ctx, line, raftonce.WithCursor(read.encode())); err != nil {
			return fmt.Errorf("line %d: %w", read.lines, err)
		}
	}
	if read.lines < cursor.lines {
		return fmt.Errorf("%q has shrunk to %d lines, and %d were already ingested; put it back, or use a new -dir", path, read.lines, cursor.lines)
	}
	return nil
}
