package system

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"

	"github.com/hashicorp/go-hclog"
	wal "github.com/hashicorp/raft-wal"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/bench/internal/counter"
	"github.com/raftonce/raftonce/bench/internal/load"
	"github.com/raftonce/raftonce/bench/internal/loopback"
)

// Quiet is the logger of every node and client.
var Quiet = slog.New(slog.DiscardHandler)

// Backlog is how many clients come or go at once: the smallest usual listen backlog.
const Backlog = 128

// NodeConfig returns the default Config of the member at addrs[i].
func NodeConfig(i int, addrs []string, dir string, service raftonce.Service) raftonce.Config {
	peers := make(map[string]string)
	for id, addr := range addrs {
		peers[strconv.Itoa(id)] = addr
	}
	id := strconv.Itoa(i)
	return raftonce.Config{ID: id, Addr: addrs[i], Dir: filepath.Join(dir, id), Peers: peers, Service: service, Logger: Quiet}
}

// Dial opens n clients, each with a session and a connection of its own.
func Dial(ctx context.Context, addrs []string, n int) ([]*raftonce.Client, error) {
	clients := make([]*raftonce.Client, n)
	return clients, load.Each(ctx, n, Backlog, func(ctx context.Context, i int) (err error) {
		clients[i], err = raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: addrs, Logger: Quiet})
		return err
	})
}

type raftonceSetup struct {
	clientEach        bool
	onDisk, scattered bool
	adjust            func(*raftonce.Config) error // or nil
}

func (s raftonceSetup) start(ctx context.Context, dir string, inFlight int) (running, error) {
	addrs, err := loopback.Addrs(Replicas)
	if err != nil {
		return running{}, err
	}
	services := make([]counted, Replicas)
	for i := range services {
		cfg := NodeConfig(i, addrs, dir, nil)
		if cfg.Service, services[i], err = s.service(cfg.Dir); err != nil {
			return running{}, err
		}
		if s.adjust != nil {
			if err := s.adjust(&cfg); err != nil {
				return running{}, err
			}
		}
		if _, err := raftonce.Start(cfg); err != nil {
			return running{}, err
		}
	}

	count := 1
	if s.clientEach {
		count = inFlight
	}
	clients, err := Dial(ctx, addrs, count)
	if err != nil {
		return running{}, err
	}
	system := running{applied: countsOf(services)}
	for _, client := range clients {
		system.callers = append(system.callers, load.Callers(client, inFlight/count)...)
	}
	return system, nil
}

func (s raftonceSetup) service(dir string) (raftonce.Service, counted, error) {
	if !s.onDisk {
		inMemory := new(counter.Counter)
		return inMemory, inMemory, nil
	}
	rows := &counter.Rows{Scattered: s.scattered}
	service, err := rows.Open(dir)
	return service, rows, err
}

func useWAL(cfg *raftonce.Config) error {
	dir := cfg.Dir + "-wal"
	err := os.Mkdir(dir, 0o700)
	if err == nil {
		cfg.LogStore, err = wal.Open(dir, wal.WithLogger(hclog.NewNullLogger()))
	}
	return err
}
