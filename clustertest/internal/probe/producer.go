package probe

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/network"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

// produce runs one named session after another. Each goes on from the cursor,
// and knows nothing else of those before it.
func (r *round) produce(random *rand.Rand) {
	for {
		plugged, unplug := context.WithCancel(context.Background())
		cfg := r.config(producerHost)
		cfg.Name, cfg.Dial = producerHost, network.While(plugged, cfg.Dial)
		client := r.dial(cfg)
		if client == nil {
			unplug()
			return
		}
		r.running.Go(func() {
			defer unplug()
			r.feed(client)
		})
		select {
		case <-time.After(tempo.UpTo(random, r.tempo.Session/3)):
		case <-r.submitting.Done():
			return
		}
		// Otherwise it is still submitting when its successor fences it.
		if random.IntN(2) == 0 {
			unplug()
			r.running.Go(func() { _ = client.Close() })
		}
	}
}

// feed submits items until its session or the round ends.
func (r *round) feed(client *raftonce.Client) {
	defer func() { _ = client.Close() }()
	var (
		first   = itemAt(client.Cursor()) + 1
		pending []*raftonce.Pending
	)
	for item := first; r.pause(); item++ {
		cursor := raftonce.WithCursor(binary.BigEndian.AppendUint64(nil, item))
		p, err := client.SubmitAsync(r.submitting, encode(note{Kind: produce, N: item}), cursor)
		if r.expect(err); err != nil {
			break
		}
		pending = append(pending, p)
	}
	for i, p := range pending {
		_, err := p.Wait(r.collecting)
		if r.expect(err); err == nil {
			r.mu.Lock()
			r.seen.acked = max(r.seen.acked, first+uint64(i))
			r.mu.Unlock()
		}
	}
}

func itemAt(cursor []byte) uint64 {
	if len(cursor) != 8 {
		return 0
	}
	return binary.BigEndian.Uint64(cursor)
}
