package test

import (
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
)

// Neither message is in the entry that delivers it, so only the error can show it.
func TestPanicAtATimerOrAnOfferNamesTheMessageAndItsOrigin(t *testing.T) {
	t.Parallel()
	for cmd, mentions := range map[string][]string{
		"timer lease\n 1ms poison": {`timer "lease\n"`, "service 1", `"poison"`},
		"offer poison":             {"an offer", "service 1", `"poison"`},
	} {
		fragile := &list{then: func(_ *raftonce.Context, msg string) ([]byte, error) {
			if msg == "poison" {
				panic("boom")
			}
			return nil, nil
		}}
		node := startAlone(t, raftonce.Config{Service: raftonce.Group(fragile, newScript())})
		_, _ = node.Apply(bounded(t), []byte(cmd)) // the node may stop before it answers
		harness.Receive(t, "the node to stop", node.Done())
		wantMention(t, node.Err(), append(mentions, "stopped at entry", "boom")...)
	}
}
