package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/ack"
)

const (
	maxName        = 256
	requestTimeout = 10 * time.Second
)

// newServer returns the node's HTTP API.
func newServer(n *node) *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /kv/{name}", n.read)
	mux.HandleFunc("PUT /kv/{name}", n.write("set"))
	mux.HandleFunc("POST /kv/{name}", n.write("append"))
	mux.HandleFunc("DELETE /kv/{name}", n.write("delete"))
	mux.HandleFunc("POST /enable", func(w http.ResponseWriter, r *http.Request) { answer(w, nil, n.once.Enable(r.Context())) })
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
			defer cancel()
			mux.ServeHTTP(w, r.WithContext(ctx))
		}),
		ReadTimeout:    requestTimeout,
		WriteTimeout:   2 * requestTimeout,
		MaxHeaderBytes: 16 << 10,
	}
}

// read answers from this node's store, which may be behind.
func (n *node) read(w http.ResponseWriter, r *http.Request) {
	value, found := n.store.get(r.PathValue("name"))
	if !found {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	fmt.Fprint(w, value)
}

func (n *node) write(op string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("name")
		if len(name) > maxName || !utf8.ValidString(name) {
			http.Error(w, fmt.Sprintf("a name is UTF-8, of at most %d bytes", maxName), http.StatusBadRequest)
			return
		}
		value, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxValue))
		if errors.As(err, new(*http.MaxBytesError)) {
			http.Error(w, fmt.Sprintf("a body has at most %d bytes", maxValue), http.StatusRequestEntityTooLarge)
			return
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		// The same request gives the same bytes, so a retry matches its key.
		cmd, err := json.Marshal(command{Op: op, Name: name, Value: value})
		if err != nil {
			answer(w, nil, err)
			return
		}
		future := n.apply(r.Header.Get("Idempotency-Key"), cmd)
		if err := future.Error(); err != nil {
			answer(w, nil, err)
			return
		}
		answer(w, future.Response(), nil)
	}
}

func answer(w http.ResponseWriter, response any, err error) {
	if err != nil {
		http.Error(w, err.Error(), statusOf(err))
		return
	}
	switch response := response.(type) {
	case error:
		http.Error(w, response.Error(), http.StatusUnprocessableEntity) // 409 would invite a retry
	case []byte:
		_, _ = w.Write(response) // a caller that has gone will retry
	default:
		w.WriteHeader(http.StatusNoContent)
	}
}

// statusOf looks at the class before raft's cause, which can be the same for a
// command that may have applied and for one that has not.
func statusOf(err error) int {
	switch {
	case errors.As(err, new(*raftonce.ServiceError)):
		return http.StatusInternalServerError // applied, and the response is lost
	case errors.Is(ack.Classify(err), raftonce.ErrUnknownOutcome):
		return http.StatusGatewayTimeout // retry, but only with the same key
	case errors.Is(err, raftonce.ErrTooLarge):
		return http.StatusBadRequest
	case errors.Is(err, raftonce.ErrKeyReused):
		return http.StatusUnprocessableEntity
	case errors.Is(err, raft.ErrNotLeader):
		return http.StatusMisdirectedRequest // try another node
	default:
		return http.StatusServiceUnavailable // try later
	}
}
