package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// request is a call to the API. It has one Idempotency-Key header for each key.
type request struct {
	method, path, body string
	keys               []string
}

type reply struct {
	status int
	body   string
}

func (r reply) String() string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", r.status, r.body))
}

func (r request) send(ctx context.Context, url string) (reply, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, url+r.path, strings.NewReader(r.body))
	if err != nil {
		return reply{}, err
	}
	req.Header["Idempotency-Key"] = r.keys
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxValue))
	return reply{resp.StatusCode, string(body)}, err
}

// insist tries each node in turn until one gives a final answer. It retries
// calls that may have applied, so a write needs a key.
func (r request) insist(ctx context.Context, urls []string) (got reply, node int, err error) {
	pace := time.NewTicker(20 * time.Millisecond)
	defer pace.Stop()
	last := "nothing"
	for ; ; node = (node + 1) % len(urls) {
		got, err = r.send(ctx, urls[node])
		if err == nil && got.status != http.StatusMisdirectedRequest && got.status < http.StatusServiceUnavailable {
			return got, node, nil
		}
		if err == nil {
			last = got.String()
		} else if ctx.Err() == nil {
			last = err.Error()
		}
		select {
		case <-pace.C:
		case <-ctx.Done():
			return reply{}, 0, fmt.Errorf("no node answered %s %s, and the last try got %q: %w", r.method, r.path, last, ctx.Err())
		}
	}
}
