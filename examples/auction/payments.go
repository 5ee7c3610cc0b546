package main

import (
	"encoding/json"
	"maps"
	"net/http"
	"sync"
)

// payments is a payment server that charges once for each id. It hangs up on its
// first caller after charging, so that the cluster has to ask again.
type payments struct {
	mu       sync.Mutex
	charges  map[string]sale // by id
	requests int
}

func (p *payments) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var sold sale
	id := r.Header.Get(idHeader)
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10)).Decode(&sold); err != nil || id == "" {
		http.Error(w, "send a sale as JSON, with an "+idHeader, http.StatusBadRequest)
		return
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if _, repeat := p.charges[id]; !repeat {
		p.charges[id] = sold
	}
	if p.requests++; p.requests == 1 {
		panic(http.ErrAbortHandler)
	}
}

func (p *payments) ledger() (charges map[string]sale, requests int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.charges), p.requests
}
