// Package report writes results as Markdown tables and as a chart.
package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

// Series holds one figure from each of at least one run.
type Series []float64

// Of picks a figure from each run.
func Of[Run any, Figure ~int64 | ~float64](runs []Run, pick func(Run) Figure) Series {
	series := make(Series, len(runs))
	for i, run := range runs {
		series[i] = float64(pick(run))
	}
	return series
}

// Median is the mean of the middle two, if the number of runs is even.
func (s Series) Median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// Spread gives the lowest and the highest figure.
func (s Series) Spread(unit Unit) string { return unit(slices.Min(s)) + " to " + unit(slices.Max(s)) }

// A Unit writes a figure.
type Unit func(float64) string

// Count writes a whole number, with commas.
func Count(v float64) string {
	if math.Round(v) < 0 {
		return "-" + Count(-v)
	}
	digits := strconv.FormatFloat(math.Abs(v), 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Number writes about three digits.
func Number(v float64) string {
	switch size := math.Abs(v); {
	case size >= 100:
		return Count(v)
	case size >= 10:
		return fmt.Sprintf("%.1f", v)
	}
	return fmt.Sprintf("%.2f", v)
}

// Ratio writes a multiple.
func Ratio(v float64) string {
	if v < 0.1 {
		return fmt.Sprintf("%.3f×", v)
	}
	return Number(v) + "×"
}

// Millis writes nanoseconds as milliseconds.
func Millis(v float64) string { return Number(v/float64(time.Millisecond)) + " ms" }

// Bytes writes a size.
func Bytes(v float64) string {
	switch size := math.Abs(v); {
	case size >= 1<<20:
		return Number(v/(1<<20)) + " MiB"
	case size >= 1<<10:
		return Number(v/(1<<10)) + " KiB"
	}
	return Count(v) + " B"
}
