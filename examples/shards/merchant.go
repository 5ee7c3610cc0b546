package main

import (
	"net/http"
	"sync"
)

// merchant is a shop's server. It drops a webhook whose ID it has seen.
type merchant struct {
	dead bool // it answers every request with an error

	mu       sync.Mutex
	seen     map[string]bool
	requests int
}

func (m *merchant) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.requests++; m.dead {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	m.seen[r.Header.Get("Idempotency-Key")] = true
}

func (m *merchant) counts() (webhooks, requests int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.seen), m.requests
}
