//go:build !hashicorpmetrics

package admin

import (
	"testing"

	armon "github.com/armon/go-metrics"
)

type armonSink struct {
	armon.BlackholeSink
	seen tally
}

func (s *armonSink) SetGaugeWithLabels(key []string, _ float32, labels []armon.Label) {
	s.seen.add(key, labels[0].Name, labels[0].Value)
}

func (s *armonSink) IncrCounterWithLabels(key []string, v float32, labels []armon.Label) {
	s.SetGaugeWithLabels(key, v, labels)
}

func (s *armonSink) AddSampleWithLabels(key []string, v float32, labels []armon.Label) {
	s.SetGaugeWithLabels(key, v, labels)
}

// setArmonSink does what NewGlobal of go-metrics/compat does in this build.
func setArmonSink(t *testing.T, config armon.Config, seen tally) {
	t.Cleanup(armon.Shutdown)
	if _, err := armon.NewGlobal(&config, &armonSink{seen: seen}); err != nil {
		t.Fatal(err)
	}
}

func TestMetricsReachASinkSetThroughArmonsModule(t *testing.T) {
	for _, config := range []armon.Config{{FilterDefault: true}, {AllowedPrefixes: []string{"raftonce"}}} {
		seen := tally{}
		setArmonSink(t, config, seen)
		seen.wantEachOnce(t)
	}
}

func TestProgramThatSetsBothSinksGetsEachMetricOnceInArmons(t *testing.T) {
	seen, twice := tally{}, tally{}
	setArmonSink(t, armon.Config{FilterDefault: true}, seen)
	setHashicorpSink(t, twice)
	seen.wantEachOnce(t)
	if len(twice) > 0 {
		t.Errorf("the other sink got %v", twice)
	}
}
