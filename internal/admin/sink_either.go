//go:build !hashicorpmetrics

package admin

import (
	"time"

	armon "github.com/armon/go-metrics"
	metrics "github.com/hashicorp/go-metrics"
)

// go-metrics exists under two names, each with a global sink of its own. A metric
// goes to only one, because a program that sets both usually points them at the same
// place. Armon's comes first, since raft v1.7 reports there in this build.

// onlyHashicorpIsSet is asked each time, as a program may set its sink at any time.
// Neither module shows its sink, but each has an empty Config until one is set. These
// two fields are in DefaultConfig, and nothing writes them later.
func onlyHashicorpIsSet() bool {
	a, h := armon.Default(), metrics.Default()
	return (h.FilterDefault || h.TimerGranularity != 0) && !a.FilterDefault && a.TimerGranularity == 0
}

func labels[L armon.Label | metrics.Label](node string) []L { return []L{{Name: "node", Value: node}} }

func measure(node, name string, start time.Time) {
	if onlyHashicorpIsSet() {
		metrics.MeasureSinceWithLabels(key(name), start, labels[metrics.Label](node))
	} else {
		armon.MeasureSinceWithLabels(key(name), start, labels[armon.Label](node))
	}
}

func sample(node, name string, v float32) {
	if onlyHashicorpIsSet() {
		metrics.AddSampleWithLabels(key(name), v, labels[metrics.Label](node))
	} else {
		armon.AddSampleWithLabels(key(name), v, labels[armon.Label](node))
	}
}

func count(node, name string, n float32) {
	if onlyHashicorpIsSet() {
		metrics.IncrCounterWithLabels(key(name), n, labels[metrics.Label](node))
	} else {
		armon.IncrCounterWithLabels(key(name), n, labels[armon.Label](node))
	}
}

func gauge(node, name string, v float32) {
	if onlyHashicorpIsSet() {
		metrics.SetGaugeWithLabels(key(name), v, labels[metrics.Label](node))
	} else {
		armon.SetGaugeWithLabels(key(name), v, labels[armon.Label](node))
	}
}
