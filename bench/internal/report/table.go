package report

import (
	"fmt"
	"io"
	"strings"
)

// Table is a Markdown table whose first column is a label, and the rest figures.
type Table struct{ w io.Writer }

// NewTable writes a title and the heads of the columns.
func NewTable(w io.Writer, title string, heads ...string) Table {
	fmt.Fprintf(w, "\n### %s\n\n", title)
	t := Table{w}
	t.Row(heads...)
	fmt.Fprintf(w, "|---|%s\n", strings.Repeat("--:|", len(heads)-1))
	return t
}

// Row writes a row.
func (t Table) Row(cells ...string) { fmt.Fprintf(t.w, "| %s |\n", strings.Join(cells, " | ")) }

// Targets is a table that says whether each target was met.
type Targets struct{ table Table }

// NewTargets starts the table.
func NewTargets(w io.Writer) Targets {
	return Targets{NewTable(w, "Targets", "Target", "Wanted", "Measured", "Verdict")}
}

// AtLeast judges a figure that should be high.
func (t Targets) AtLeast(what string, got, want float64, unit Unit) {
	t.row(what, "at least "+unit(want), unit(got), got >= want)
}

// AtMost judges a figure that should be low.
func (t Targets) AtMost(what string, got, want float64, unit Unit) {
	t.row(what, "at most "+unit(want), unit(got), got <= want)
}

// Under judges a figure that should not reach its limit.
func (t Targets) Under(what string, got, want float64, unit Unit) {
	t.row(what, "under "+unit(want), unit(got), got < want)
}

// Unmeasured lists a target that this run has no figure for.
func (t Targets) Unmeasured(what string) { t.table.Row(what, "", "", "not measured") }

func (t Targets) row(what, want, got string, met bool) {
	verdict := "**missed**"
	if met {
		verdict = "met"
	}
	t.table.Row(what, want, got, verdict)
}
