package client

// Stats is documented in package raftonce.
type Stats struct {
	Connected                     bool
	Sessions, Reconnects, Resends uint64
	InFlight                      int
}

// Stats returns the counts so far.
func (c *Client) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.InFlight = c.queue.Len()
	return stats
}

// noteSent needs c.mu.
func (c *Client) noteSent(seq uint64) {
	if seq <= c.sent {
		c.stats.Resends++
	}
	c.sent = max(c.sent, seq)
}
