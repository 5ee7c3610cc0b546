package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

const (
	naiveBatch   = 128 // beats
	naiveTimeout = 5 * time.Second
	naiveBackoff = 10 * time.Millisecond
)

// A naiveClient is the usual client of bare raft. It is not safe for concurrent use.
type naiveClient struct {
	http   *http.Client
	addrs  []string
	leader int // a guess, as an index of addrs
}

func newNaiveClient(addrs []string) *naiveClient {
	return &naiveClient{http: &http.Client{Timeout: naiveTimeout, Transport: &http.Transport{}}, addrs: addrs}
}

// submit is the retry loop that people write: whatever was not confirmed goes
// to the next node. But "not confirmed" does not mean "not applied".
func (c *naiveClient) submit(ctx context.Context, cmds [][]byte) error {
	for {
		confirmed, err := c.post(ctx, cmds)
		if err == nil {
			cmds = cmds[confirmed:]
		}
		if len(cmds) == 0 {
			return nil
		}
		c.leader = (c.leader + 1) % len(c.addrs)
		select {
		case <-time.After(naiveBackoff):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// post returns how many of cmds, from the first on, the node has confirmed.
func (c *naiveClient) post(ctx context.Context, cmds [][]byte) (confirmed int, err error) {
	body := bytes.NewReader(bytes.Join(cmds, nil))
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+c.addrs[c.leader], body)
	if err != nil {
		return 0, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return 0, err
	}
	defer func() { _ = resp.Body.Close() }()
	if err := json.NewDecoder(resp.Body).Decode(&confirmed); err != nil {
		return 0, err
	}
	if confirmed < 0 || confirmed > len(cmds) {
		return 0, fmt.Errorf("%d of %d commands confirmed", confirmed, len(cmds))
	}
	return confirmed, nil
}

// sendBeatsNaively sends one batch at a time, so that only a failure can disturb the order.
func sendBeatsNaively(ctx context.Context, addrs []string, beats *stream) error {
	client := newNaiveClient(addrs)
	defer client.http.CloseIdleConnections()
	for {
		batch := beats.take(naiveBatch)
		if len(batch) == 0 {
			return nil
		}
		if err := client.submit(ctx, batch); err != nil {
			return err
		}
		beats.ack(len(batch))
	}
}
