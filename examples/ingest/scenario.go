package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/raftonce/raftonce"
)

const kills = 2

// ingest feeds a file to a cluster of one in dir, and compares the two.
func ingest(ctx context.Context, out io.Writer, path, dir string) (err error) {
	var want tally
	for line, err := range readLines(path) {
		if err != nil {
			return err
		}
		want.add(line)
	}
	fmt.Fprintf(out, "the file has %v\n", &want)

	node, err := raftonce.Start(raftonce.Config{
		ID: "ingest", Addr: "127.0.0.1:0", Dir: dir, Service: new(sink), Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{node.Addr()}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()
	before, err := askTally(ctx, client)
	if err != nil {
		return err
	}

	// The lives share what an earlier run has left to do.
	left := want.lines - min(before.lines, want.lines)
	for n := uint64(1); n <= kills+1; n++ {
		l := life{Last: before.lines + left*n/(kills+1), Flush: n > kills}
		cursor, err := live(ctx, node.Addr(), path, l)
		if err != nil {
			return err
		}
		end := "kill -9"
		if l.Flush {
			end = "all acked"
		}
		fmt.Fprintf(out, "producer %d found its cursor at line %d, and submitted through line %d: %s\n", n, cursor, l.Last, end)
	}

	got, err := askTally(ctx, client)
	if err != nil {
		return err
	}
	if got != want {
		return fmt.Errorf("the cluster has %v, unlike the file; was that changed during the run?", &got)
	}
	fmt.Fprintf(out, "ok: the cluster has %v, so each arrived once and in order\n", &got)
	return nil
}

func askTally(ctx context.Context, client *raftonce.Client) (tally, error) {
	answer, err := client.Query(ctx, nil)
	if err != nil {
		return tally{}, err
	}
	return decodeTally(answer)
}
