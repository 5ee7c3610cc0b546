package raftonce

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/raftonce/raftonce/internal/client"
	"github.com/raftonce/raftonce/internal/outbox"
	"github.com/raftonce/raftonce/internal/wire"
)

const (
	defaultEffectWorkers = 1024
	maxEffectWorkers     = 1 << 20
	defaultEffectTimeout = time.Minute
)

// outboxConfig is what Config and AttachConfig say of effects and links.
type outboxConfig struct {
	handler EffectHandler
	workers int
	timeout time.Duration
	links   map[string]ClientConfig
	limits  Limits
}

// resolve fills in the defaults, and also returns what travels in the log. config names the struct that c is from.
func (c outboxConfig) resolve(config string, log *slog.Logger) (none outbox.Config, record wire.Lanes, _ error) {
	switch {
	case c.workers < 0 || c.workers > maxEffectWorkers:
		return none, record, fmt.Errorf("raftonce: %s.EffectWorkers is %d; it must be from 1 to %d, or 0 for the default", config, c.workers, maxEffectWorkers)
	case c.timeout < 0:
		return none, record, fmt.Errorf("raftonce: %s.EffectTimeout is %v; it must be positive, or 0 for the default", config, c.timeout)
	case len(c.links) > wire.MaxLinks:
		return none, record, fmt.Errorf("raftonce: %s.Links has %d, and the limit is %d", config, len(c.links), wire.MaxLinks)
	}
	record = wire.Lanes{
		LaneSettings: wire.LaneSettings{MaxBytes: c.limits.MaxLaneBytes, MaxTotalBytes: c.limits.MaxTotalLaneBytes},
		Mark:         slices.Sorted(maps.Keys(c.links)), Seed: rand.Uint64(),
	}
	links, hash := map[string]client.Config{}, fnv.New64a()
	for _, lane := range record.Mark {
		link, err := resolveLink(lane, c.links[lane], links, log)
		if err != nil {
			return none, record, fmt.Errorf("raftonce: %s.Links[%.300q]: %w", config, lane, err)
		}
		links[lane] = link
		_, _ = fmt.Fprintf(hash, "%q", lane) // a hash takes all
		record.Links = hash.Sum64()
	}
	return outbox.Config{
		Handle: c.handler.inner(), Workers: cmp.Or(c.workers, defaultEffectWorkers),
		Timeout: cmp.Or(c.timeout, defaultEffectTimeout), PlainTimeout: c.timeout, Links: links,
	}, record, nil
}

func resolveLink(lane string, cfg ClientConfig, others map[string]client.Config, log *slog.Logger) (none client.Config, _ error) {
	switch {
	case lane == "":
		return none, errors.New("a lane's name cannot be empty")
	case len(lane) > wire.MaxLabel:
		return none, wire.TooLarge("a lane's name", len(lane), wire.MaxLabel)
	case cfg.Name == "":
		return none, errors.New("it has no Name; give it one that no other sender uses at its receiver, and keep that for good")
	}
	cfg.Logger = cmp.Or(cfg.Logger, log.With("link", lane))
	link, err := cfg.resolve()
	for otherLane, other := range others {
		if other.Name == link.Name && slices.ContainsFunc(link.Addrs, func(addr string) bool { return slices.Contains(other.Addrs, addr) }) {
			return none, fmt.Errorf("the link %q has the same Name and receiver; give each a Name of its own", otherLane)
		}
	}
	return link, err
}
