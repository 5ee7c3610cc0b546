package network

import (
	"math/rand/v2"
	"sync"
	"time"
)

// noise is the rule behind State.NoisyFrames and State.NoisyRPCs.
type noise struct {
	*Network

	mu   sync.Mutex
	seed uint64
	rand *rand.Rand
}

// longestDelay bounds how long a message is held up.
const longestDelay = 30 * time.Millisecond

// draw returns a number below 100, and a share of a delay.
func (n *noise) draw(seed uint64) (int, float64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.rand == nil || n.seed != seed {
		n.seed, n.rand = seed, rand.New(rand.NewPCG(seed, 0))
	}
	return n.rand.IntN(100), n.rand.Float64()
}

func (n *noise) frame(f Frame) Fate {
	s := n.State()
	if !s.NoisyFrames {
		return Fate{}
	}
	return n.fate(&s, func() { _ = f.Send() })
}

func (n *noise) rpc(r RPC) Fate {
	s := n.State()
	if !s.NoisyRPCs {
		return Fate{}
	}
	return n.fate(&s, func() { _, _ = r.Send() })
}

func (n *noise) fate(s *State, repeat func()) Fate {
	switch roll, share := n.draw(s.Seed); {
	case roll < 4:
		return Fate{Drop: true, HangUp: true}
	case roll < 6:
		return Fate{HangUp: true}
	case roll < 16:
		return Fate{Delay: time.Duration(share * float64(longestDelay))}
	case roll < 24:
		return Fate{Copies: 1}
	case roll < 32:
		n.spawn(func() {
			if sleep(n.ctx, time.Duration(share*float64(s.Lateness))) {
				repeat()
			}
		})
	}
	return Fate{}
}
