package admin

import (
	"maps"
	"strings"
	"testing"
	"time"

	metrics "github.com/hashicorp/go-metrics"
)

// tally counts how often each metric has arrived, by its name and its first label.
type tally map[string]int

func (seen tally) add(key []string, label, value string) {
	seen[strings.Join(key, ".")+" "+label+"="+value]++
}

// wantEachOnce sends a metric of each type.
func (seen tally) wantEachOnce(t *testing.T) {
	t.Helper()
	Committed("n1", time.Now())
	count("n1", "commands", 3)
	gauge("n1", "sessions", 2)
	want := tally{"raftonce.commit node=n1": 1, "raftonce.commit_duration_seconds node=n1": 1, "raftonce.commands node=n1": 1, "raftonce.sessions node=n1": 1}
	if !maps.Equal(seen, want) {
		t.Errorf("the sinks got %v; want %v", seen, want)
	}
}

type hashicorpSink struct {
	metrics.BlackholeSink
	seen tally
}

func (s *hashicorpSink) SetGaugeWithLabels(key []string, _ float32, labels []metrics.Label) {
	s.seen.add(key, labels[0].Name, labels[0].Value)
}

func (s *hashicorpSink) IncrCounterWithLabels(key []string, v float32, labels []metrics.Label) {
	s.SetGaugeWithLabels(key, v, labels)
}

func (s *hashicorpSink) AddSampleWithLabels(key []string, v float32, labels []metrics.Label) {
	s.SetGaugeWithLabels(key, v, labels)
}

func setHashicorpSink(t *testing.T, seen tally) {
	t.Cleanup(metrics.Shutdown)
	if _, err := metrics.NewGlobal(&metrics.Config{FilterDefault: true}, &hashicorpSink{seen: seen}); err != nil {
		t.Fatal(err)
	}
}

func TestMetricsReachASinkSetThroughHashicorpsModule(t *testing.T) {
	seen := tally{}
	setHashicorpSink(t, seen)
	seen.wantEachOnce(t)
}
