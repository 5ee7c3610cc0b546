package test

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

// connectToGoldenNode connects to a new node that says the same on every run,
// but for its cluster's ID.
func connectToGoldenNode(t *testing.T) (link *tcp.Conn, cluster string) {
	cfg := goldenConfig(t.TempDir())
	cfg.Listener, cfg.Peers = listen(t), map[string]string{"n1": "n1.test:7000"}
	cfg.Dial = func(context.Context, string) (net.Conn, error) { return nil, errors.New("there are no peers") }
	node := startAlone(t, cfg)
	harness.WaitFor(t, "the node to be ready", func() bool { return node.Ready() == nil })
	link = tcp.NewConn(connectStranger(t, cfg.Listener.Addr().String()))
	must(t, link.SetReadDeadline(time.Now().Add(patience)))
	return link, strings.ReplaceAll(node.Status().Cluster, "-", "")
}

// hear returns the next n frames in hex, sorted: acks and events come in either order.
func hear(t *testing.T, link *tcp.Conn, n int, greeting bool) (frames []string) {
	var start []byte
	if greeting {
		start = make([]byte, 5)
		_, err := io.ReadFull(link, start)
		must(t, err)
	}
	for range n {
		content, err := link.ReadFrame(wire.MaxFrame)
		must(t, err)
		frames = append(frames, hex.EncodeToString(slices.Concat(start, framed(content))))
	}
	slices.Sort(frames)
	return frames
}

func recordConversation(t *testing.T, path string) {
	link, cluster := connectToGoldenNode(t)
	text := "# > is what a client sends, and < what a new node then sends, in either order.\n# CLUSTER stands for its 16 random bytes.\n"
	step := func(what string, sent []byte, answers int) {
		must(t, link.WriteFrames(sent))
		text += fmt.Sprintf("\n# %s\n> %x\n", what, sent)
		for _, heard := range hear(t, link, answers, what == "handshake") {
			text += "< " + strings.Replace(heard, cluster, "CLUSTER", 1) + "\n"
		}
	}
	say := func(what string, m wire.Message, answers int) { step(what, tcp.AppendMessage(nil, m), answers) }
	history := goldenHistory(t)
	late := goldenCommand(t, goldenWrite, "never", "key", "7")
	late.Deadline, late.Fingerprint = 1, []byte("fingerprint")

	step("handshake", append([]byte("RONC\x01"), framed(append([]byte{0}, wire.Hello{Purpose: wire.ForClient, Format: wire.Protocol}.Encode()...))...), 1)
	say("Open, Welcome", &wire.Open{ID: goldenSession.ID, Name: "writer"}, 1)
	step("Confirm and Ping, Pong", tcp.AppendMessage(tcp.AppendMessage(nil, &wire.Confirm{Epoch: 1}), new(wire.Ping)), 1)
	say("a subscription, and a command with a key and a cursor", batchOf(1, history[:2]...), 1)
	say("the same again", batchOf(1, history[:2]...), 1)
	emit := batchOf(3, history[2])
	emit.Floor, emit.Events.Subscription = 2, 1
	say("a command that sends an event", emit, 2)
	say("a passed deadline, a command that fails, and a key reused",
		batchOf(4, late, wire.Command{Body: []byte("\x01?")}, goldenCommand(t, goldenWrite, "other", "early key", "8")), 1)
	say("Query, Answer", &wire.Query{Number: 1, After: 6, Body: []byte("\x05lines\xc3")}, 1)
	say("Unsubscribe and DeleteName", batchOf(7, wire.Command{Op: wire.Unsubscribe}, wire.Command{Op: wire.DeleteName}), 1)
	say("a key that has run before", batchOf(9, wire.Command{Body: history[1].Body, Key: history[1].Key}), 1)
	say("Goodbye, Ended", new(wire.Goodbye), 1)
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

func TestGoldenConversationGetsTheSameAnswers(t *testing.T) {
	eachGolden(t, "conversation.txt", recordConversation, func(t *testing.T, path string) {
		text, err := os.ReadFile(path)
		must(t, err)
		link, cluster := connectToGoldenNode(t)
		steps := regexp.MustCompile(`> (\w+)\s+((?:< \w+\s+)+)`).FindAllStringSubmatch(string(text), -1)
		if len(steps) == 0 {
			t.Fatal("the conversation is empty")
		}
		for i, step := range steps {
			sent, err := hex.DecodeString(step[1])
			must(t, err)
			must(t, link.WriteFrames(sent))
			want := strings.Fields(strings.NewReplacer("<", "", "CLUSTER", cluster).Replace(step[2]))
			wantStrings(t, "answers to "+step[1], hear(t, link, len(want), i == 0), want...)
		}
	})
}
