package admin

import (
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/storage"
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

// statusOf describes a member of a cluster that n1 leads. Its address is its ID.
func statusOf(id string) *Status {
	s := &Status{Members: []Member{{"n1", "n1", true}, {"n2", "n2", true}}}
	s.ID, s.Addr, s.Leader, s.Cluster, s.Stage = id, id, "n1", uuid.UUID{1}, storage.Member
	return s
}

func TestSecondNodeUnderAMembersIDIsNotTakenForThatMember(t *testing.T) {
	alias, moved, replaced := statusOf("n2"), statusOf("n2"), statusOf("n2")
	moved.Addr, replaced.Incarnation = "elsewhere", uuid.UUID{2}
	for other, want := range map[*Status]int{alias: 0, moved: 1, replaced: 1} {
		nodes := map[string]heard{"n1": {status: statusOf("n1")}, "n2": {status: statusOf("n2")}, "elsewhere": {status: other}}
		if r := report(statusOf("n1"), []string{"elsewhere", "n1", "n2"}, nodes); len(r.Problems) != want {
			t.Errorf("beside %+v, the problems are %q", other.Profile, r.Problems)
		}
	}
}
