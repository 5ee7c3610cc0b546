package test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/web"
)

// page.js spreads o.problems, which throws for null.
func TestStatusOfAHealthyAttachedNodeHasAListOfProblems(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]*ownCluster{"Attach": {wrap: wrapOwn()}, "NewRaft": {adopt: asGiven}} {
		t.Run(name, func(t *testing.T) {
			node := c.found(t, 1).node
			harness.WaitFor(t, "readiness", func() bool { return node.Ready() == nil })
			w := httptest.NewRecorder()
			web.Status(node).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/status.json", nil))
			var got map[string]json.RawMessage
			must(t, json.Unmarshal(w.Body.Bytes(), &got))
			if string(got["problems"]) != "[]" {
				t.Errorf("problems is %s in\n%s", got["problems"], w.Body)
			}
		})
	}
}
