//go:build hashicorpmetrics

package admin

import (
	"time"

	metrics "github.com/hashicorp/go-metrics"
)

// This tag is how a program tells HashiCorp's libraries to leave armon/go-metrics out.

func labels(node string) []metrics.Label { return []metrics.Label{{Name: "node", Value: node}} }

func measure(node, name string, start time.Time) {
	metrics.MeasureSinceWithLabels(key(name), start, labels(node))
}

func sample(node, name string, v float32) { metrics.AddSampleWithLabels(key(name), v, labels(node)) }

func count(node, name string, n float32) { metrics.IncrCounterWithLabels(key(name), n, labels(node)) }

func gauge(node, name string, v float32) { metrics.SetGaugeWithLabels(key(name), v, labels(node)) }
