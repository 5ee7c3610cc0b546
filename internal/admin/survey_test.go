package admin

import (
	"strings"
	"testing"
	"time"
)

// The log's time never comes back, so a script that waits for no problems would hang.
func TestLogTimeAheadIsAWarningAndAFullTableAProblem(t *testing.T) {
	view := &Status{Clock: time.Unix(0, 0), LogTime: time.Unix(3600, 0), Tables: []Table{{"keys", 2, 2}, {"timers", 1, 2}}}
	view.ID, view.Leader = "n1", "n1"
	r := report(view, nil, nil)
	if len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "1h0m0s ahead") || len(r.Problems) != 1 || !strings.Contains(r.Problems[0], "full: keys") {
		t.Fatalf("got the warnings %q and the problems %q", r.Warnings, r.Problems)
	}
}
