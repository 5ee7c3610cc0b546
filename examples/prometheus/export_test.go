package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/internal/wire"
)

// awkwardID would forge a label and a sample if it were not escaped.
const awkwardID = `n1",leader="yes"} 1 \n #`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scrape returns each metric's value, or the count of a summary.
func scrape(t *testing.T, handler http.Handler) map[string]float64 {
	t.Helper()
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(response.Body)
	must(t, err)
	values := map[string]float64{}
	for name, family := range families {
		for _, m := range family.GetMetric() {
			if strings.HasPrefix(name, "raftonce_") && !isOfTheNode(m.GetLabel()) {
				t.Fatalf("%s has the labels %v", name, m.GetLabel())
			}
			values[name] += m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetSummary().GetSampleCount())
		}
	}
	return values
}

func isOfTheNode(labels []*dto.LabelPair) bool {
	return len(labels) == 1 && labels[0].GetName() == "node" && labels[0].GetValue() == awkwardID
}

// positive stands for any value above zero.
const positive = -1

func awaitValues(ctx context.Context, t *testing.T, handler http.Handler, want map[string]float64) {
	t.Helper()
	poll := time.Tick(20 * time.Millisecond)
	for name, value := range want {
		for {
			got, exported := scrape(t, handler)[name]
			if exported && (got == value || (value == positive && got > 0)) {
				break
			}
			select {
			case <-poll:
			case <-ctx.Done():
				t.Fatalf("%s is %v (exported: %t); want %v", name, got, exported, value)
			}
		}
	}
}

// emitter leaves an effect behind for each command, since nothing handles those.
type emitter struct{ raftonce.Service }

func (e emitter) Apply(c *raftonce.Context, cmd []byte) ([]byte, error) {
	c.Effect([]byte("effect"))
	return e.Service.Apply(c, cmd)
}

func TestPrometheusReadsWhatTheNodeHasDone(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	handler, err := exportMetrics()
	must(t, err)
	quiet := slog.New(slog.DiscardHandler)
	node, err := raftonce.Start(raftonce.Config{
		ID: awkwardID, Addr: "127.0.0.1:0", Dir: t.TempDir(), Service: emitter{newService()}, SessionTTL: 2 * time.Second, Logger: quiet,
	})
	must(t, err)
	defer func() { _ = node.Close() }()

	var line cable
	client, err := raftonce.Dial(ctx, raftonce.ClientConfig{Addrs: []string{node.Addr()}, Reopen: true, Dial: line.dial, Logger: quiet})
	must(t, err)
	defer func() { _ = client.Close() }()
	cmd, err := add.Encode(1)
	must(t, err)
	for _, key := range []string{"a", "b", "a"} {
		_, err = node.Apply(ctx, cmd, raftonce.WithKey(key))
		must(t, err)
	}
	must(t, node.Raft().Snapshot().Error())
	awaitValues(ctx, t, handler, map[string]float64{
		"raftonce_commands": 2, "raftonce_duplicates": 1, "raftonce_commit": positive, "raftonce_sessions": 1, "raftonce_keys": 2,
		"raftonce_commands_applied_total": 2, "raftonce_duplicates_dropped_total": 1, "raftonce_commit_duration_seconds": positive,
		"raftonce_unheard_errors_total": 0,
		"raftonce_effects":              2, "raftonce_offers": 0, "raftonce_events": 0, "raftonce_backlog_bytes": 2 * (64 + 6),
		"raftonce_snapshot_bytes": float64(node.Status().SnapshotBytes), "raftonce_diverged_at": 0,
		"raftonce_ready": 1, "raftonce_leader": 1, "raftonce_oldest_effect_age_seconds": positive, "raftonce_effect_failures_total": positive,
		"raftonce_lanes": 0, "raftonce_link_problems": 0,
	})

	line.cut()
	awaitValues(ctx, t, handler, map[string]float64{"raftonce_expiries": positive, "raftonce_sessions_expired_total": positive, "raftonce_sessions": 0})

	diverge(t, node)
	awaitValues(ctx, t, handler, map[string]float64{"raftonce_diverged_at": positive})

	must(t, node.Close())
	awaitValues(ctx, t, handler, map[string]float64{"raftonce_ready": 0, "raftonce_leader": 0})

	manual, err := os.ReadFile("../../docs/metrics.md")
	must(t, err)
	for name := range scrape(t, handler) {
		if strings.HasPrefix(name, "raftonce_") && !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("docs/metrics.md does not list %s", name)
		}
	}
}

// diverge appends what a leader with another hash would.
func diverge(t *testing.T, node *raftonce.Node) {
	status := node.Status()
	entry := &wire.Entry{Mark: wire.Mark{Index: status.Applied, Hash: status.Hash + 1}}
	must(t, node.Raft().Apply(harness.Entry(entry), time.Minute).Error())
}

// cable connects a client until it is cut.
type cable struct {
	mu    sync.Mutex
	conns []net.Conn
	isCut bool
}

func (c *cable) dial(ctx context.Context, addr string) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isCut {
		return nil, errors.New("the cable is cut")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err == nil {
		c.conns = append(c.conns, conn)
	}
	return conn, err
}

func (c *cable) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isCut = true
	for _, conn := range c.conns {
		_ = conn.Close()
	}
}
