package clustertest

import (
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftonce/raftonce/clustertest/internal/network"
)

// Fate is what a rule decides for a message. The zero Fate lets it pass. The
// fields act in the order listed.
type Fate struct {
	// Delay holds the message for this long. Later frames of its connection
	// wait behind a frame; other calls overtake an RPC.
	Delay time.Duration
	// Until holds it likewise, until the channel is closed or yields a value.
	Until <-chan struct{}
	// Drop loses it. An RPC then fails at once. TCP never loses one frame alone,
	// so without HangUp a client may not notice before its next command.
	Drop bool
	// Copies is how many more times a frame or a request is sent. Those of a
	// request race with it, and their answers are thrown away.
	Copies int
	// HangUp then breaks a frame's connection. It does nothing to an RPC.
	HangUp bool
}

// Frame is a message between a client and a node, after their handshake.
type Frame struct {
	Client   string // the host given to [Cluster.Dial] or [Cluster.ClientConfig]
	Node     string
	ToClient bool

	// Kind names the message as the protocol does. A client sends "Open" or
	// "Resume", and then "Batch" (commands), "Query", "Ping" and "Goodbye". A node
	// sends "Redirect", "Taken" or "Welcome", and then "Acks", "Rewind", "Answer",
	// "Events", "Pong" and "Ended".
	Kind string
	// Content is the encoded message, in which commands and replies appear
	// verbatim. It may be kept, but not changed.
	Content []byte

	send func() error
}

// Repeat sends the frame again on its connection, unseen by the rules. It may be
// called at any later time, from any goroutine, and fails if that has closed.
func (f Frame) Repeat() error { return f.send() }

// RPC is a raft call between two nodes. A rule sees it twice: before the request
// leaves, and before the caller gets the answer.
type RPC struct {
	From, To string // From made the call
	// Request is a *raft.AppendEntriesRequest, a *raft.RequestVoteRequest, or
	// the like. It must not be changed.
	Request raft.WithRPCHeader
	// Response is nil on the way out. It is valid until the rule returns, and a
	// rule that changes it makes the network lie.
	Response raft.WithRPCHeader

	send func() (raft.WithRPCHeader, error)
}

// Repeat makes the call again, unseen by the rules, and returns the answer, which
// raft does not see. It may be called at any later time, from any goroutine,
// and fails if From has been down since.
func (r RPC) Repeat() (raft.WithRPCHeader, error) { return r.send() }

// OnFrame lets rule decide the fate of client frames, until it is removed.
// Rules are asked in the order added, until one returns a Fate that is not
// zero. They are called from many goroutines at once, and must not block.
func (c *Cluster) OnFrame(rule func(Frame) Fate) (remove func()) {
	return c.rig.Net.Frames.Add(func(f network.Frame) network.Fate {
		return network.Fate(rule(Frame{f.Client, f.Node, f.ToClient, f.Kind(), f.Content, f.Send}))
	})
}

// OnRPC is [Cluster.OnFrame] for raft's calls. Removing a rule does not release
// what it holds; the end of the calling node does.
func (c *Cluster) OnRPC(rule func(RPC) Fate) (remove func()) {
	return c.rig.Net.RPCs.Add(func(r network.RPC) network.Fate {
		return network.Fate(rule(RPC{r.From, r.To, r.Request, r.Response, r.Send}))
	})
}
