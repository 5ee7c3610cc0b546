package probe

import (
	"math/rand/v2"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest/internal/tempo"
)

const (
	// timerKeys is few enough that many timers are replaced or cancelled.
	timerKeys    = 16
	longestTimer = 100 // beats
)

// subscribe runs one session after another, which asks for events, effects and
// timers, and submits commands with deadlines.
func (r *round) subscribe(random *rand.Rand) {
	for {
		client := r.dial(r.config(subscriberHost))
		if client == nil {
			return
		}
		subscription, err := client.Subscribe(r.submitting)
		if r.expect(err); err != nil {
			_ = client.Close()
			continue
		}
		last := make(chan uint64, 1)
		r.running.Go(func() {
			r.listen(client.Session(), subscription, last)
			_ = client.Close()
		})
		for end := time.Now().Add(tempo.UpTo(random, r.tempo.Session)); time.Now().Before(end) && client.Err() == nil && r.pause(); {
			r.request(client, random)
			r.request(client, random)
			r.post(client, random)
		}
		r.requests++
		last <- r.requests
		_, err = client.SubmitAsync(r.collecting, encode(note{Kind: event, N: r.requests}))
		r.expect(err)
	}
}

func (r *round) request(client *raftonce.Client, random *rand.Rand) {
	r.requests++
	kinds := [...]kind{event, event, effect, effect, set, set, cancel, punctual}
	n := note{Kind: kinds[random.IntN(len(kinds))], N: r.requests, Key: uint8(random.IntN(timerKeys))}
	var opts []raftonce.SubmitOption
	switch n.Kind {
	case set:
		// Coarse, so that some timers are due at the same time.
		n.At = int64(r.tempo.Beat * longestTimer / 8 * time.Duration(random.IntN(8)))
	case effect:
		n.Key %= lanes
	case punctual:
		// About an election, so faults decide which are met.
		at := time.Now().Add(tempo.UpTo(random, r.tempo.Heartbeat))
		n.At, opts = at.UnixNano(), append(opts, raftonce.WithDeadline(at))
	default:
	}
	pending, err := client.SubmitAsync(r.submitting, encode(n), opts...)
	if r.expect(err); err != nil || n.Kind != punctual {
		return
	}
	r.running.Go(func() {
		_, err := pending.Wait(r.collecting)
		r.expect(err)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.seen.deadlines[n.N] = deadline{n.At, err}
	})
}

// post puts a few messages on the link, so that some are on their way together.
func (r *round) post(client *raftonce.Client, random *rand.Rand) {
	for left := random.IntN(4); r.Linked && left > 0; left-- {
		r.requests++
		_, err := client.SubmitAsync(r.submitting, encode(note{Kind: post, N: r.requests}))
		r.expect(err)
	}
}

// listen receives until the subscription ends, or the event whose number comes
// from last has arrived. That number is sent before the event is asked for.
func (r *round) listen(session raftonce.SessionID, subscription *raftonce.Subscription, last chan uint64) {
	var events []uint64
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.seen.events[session] = events
	}()
	for final := uint64(0); ; {
		select {
		case b, open := <-subscription.Events():
			if !open {
				r.expect(subscription.Err())
				return
			}
			if len(last) > 0 {
				final = <-last
			}
			for _, n := range decode(b) {
				if events = append(events, n.N); n.N == final {
					return
				}
			}
		case <-r.collecting.Done():
			return
		}
	}
}
