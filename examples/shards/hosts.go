package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/raftonce/raftonce/examples/internal/child"
)

// hosts is the processes, and their temporary directory.
type hosts struct {
	layout
	processes [hostCount]*child.Process[int, view]
}

func startHosts(merchants map[string]string) (*hosts, error) {
	addrs, err := child.FreeAddrs(shardCount * hostCount)
	if err != nil {
		return nil, err
	}
	h := &hosts{layout: layout{Merchants: merchants}}
	for shard := range h.Addrs {
		h.Addrs[shard] = addrs[shard*hostCount:][:hostCount]
	}
	if h.Dir, err = os.MkdirTemp("", "shards-"); err != nil {
		return nil, fmt.Errorf("make a directory for the nodes: %w", err)
	}
	for host := range hostCount {
		if err := h.start(host); err != nil {
			return nil, errors.Join(err, h.close(false))
		}
	}
	return h, nil
}

func (h *hosts) start(host int) error {
	encoded, err := json.Marshal(h.layout)
	if err == nil {
		h.processes[host], err = child.Start[int, view](fmt.Sprint("host ", host), strconv.Itoa(host), string(encoded))
	}
	return err
}

// leader returns the host on which a shard's leader runs, once all three of its nodes are ready.
func (h *hosts) leader(ctx context.Context, shard int) (leader int, _ error) {
	err := until(ctx, func() (bool, error) {
		leader = -1
		for host, process := range h.processes {
			v, err := process.Ask(ctx, shard)
			if err != nil || !v.Ready {
				return false, err
			}
			if v.Leader == v.ID {
				leader = host
			}
		}
		return leader >= 0, nil
	})
	return leader, err
}

// close kills the processes and removes their files.
func (h *hosts) close(showLogs bool) (err error) {
	for host, process := range h.processes {
		if process == nil {
			continue
		}
		if failure := process.Kill(); failure != nil {
			err = errors.Join(err, failure)
		} else if showLogs {
			fmt.Fprintf(os.Stderr, "--- log of host %d\n%s\n", host, process.LogTail())
		}
	}
	return errors.Join(err, os.RemoveAll(h.Dir))
}
