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

// draw returns a number below 100, and a delay.
func (n *noise) draw(seed uint64) (int, time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.rand == nil || n.seed != seed {
		n.seed, n.rand = seed, rand.New(rand.NewPCG(seed, 0))
	}
	return n.rand.IntN(100), time.Duration(1+n.rand.IntN(30)) * time.Millisecond
}

func (n *noise) frame(f Frame) Fate {
	s := n.State()
	if !s.NoisyFrames {
		return Fate{}
	}
	return n.fate(s.Seed, func() { _ = f.Send() })
}

func (n *noise) rpc(r RPC) Fate {
	s := n.State()
	if !s.NoisyRPCs {
		return Fate{}
	}
	return n.fate(s.Seed, func() { _, _ = r.Send() })
}

func (n *noise) fate(seed uint64, repeat func()) Fate {
	switch roll, delay := n.draw(seed); {
	case roll < 4:
		return Fate{Drop: true, HangUp: true}
	case roll < 6:
		return Fate{HangUp: true}
	case roll < 16:
		return Fate{Delay: delay}
	case roll < 24:
		return Fate{Copies: 1}
	case roll < 32:
		n.spawn(func() {
			if (Fate{Delay: 20 * delay}).wait(n.ctx) {
				repeat()
			}
		})
	}
	return Fate{}
}
