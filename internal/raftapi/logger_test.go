package raftapi

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

type node struct{ Exported string }

func (*node) String() string { return "Node at a" }

func TestLinesKeepTheirLevelsAndArguments(t *testing.T) {
	var out strings.Builder
	log := Logger(slog.New(slog.NewJSONHandler(&out, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	})))

	log.Trace("hidden")
	log.Debug("hidden")
	log.Info("stringer", "leader", &node{"not to be walked"})
	log.Warn("format", "servers", hclog.Fmt("%d of %d", 2, 3))
	log.Named("snapshot").With("id", 7).Error("derived")

	want := `{"level":"INFO","msg":"stringer","component":"raft","leader":"Node at a"}
{"level":"WARN","msg":"format","component":"raft","servers":"2 of 3"}
{"level":"ERROR","msg":"derived","component":"raft","id":7}
`
	if out.String() != want {
		t.Errorf("got:\n%swant:\n%s", &out, want)
	}
}

func TestAComplaintAboutAMemberIsNotRepeated(t *testing.T) {
	var out strings.Builder
	log := Logger(slog.New(slog.NewTextHandler(&out, nil)))
	for _, member := range []string{"a", "a", "b", "a"} {
		log.Error("failed to heartbeat to", "peer", member)
	}
	log.Error("failed to get log", "index", 1, "error", raft.ErrLogNotFound)

	if got := out.String(); strings.Count(got, "\n") != 2 || !strings.Contains(got, "peer=b") {
		t.Errorf("got:\n%swant one line for each member", got)
	}
}
