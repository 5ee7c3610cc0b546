package report

import (
	"strings"
	"testing"
)

func TestTargetsAreJudgedByTheMedian(t *testing.T) {
	var out strings.Builder
	median := Series{9000, 1000, 3000, 2000}.Median()
	targets := NewTargets(&out)
	targets.AtLeast("a", median, 2500, Count)
	targets.AtLeast("b", median, 2501, Count)
	targets.AtMost("c", median, 2500, Count)
	targets.AtMost("d", median, 2499, Count)
	targets.Under("e", median, 2500, Count)
	want := `|---|--:|--:|--:|
| a | at least 2,500 | 2,500 | met |
| b | at least 2,501 | 2,500 | **missed** |
| c | at most 2,500 | 2,500 | met |
| d | at most 2,499 | 2,500 | **missed** |
| e | under 2,500 | 2,500 | **missed** |
`
	if !strings.HasSuffix(out.String(), want) {
		t.Errorf("got %s\nwant it to end with\n%s", &out, want)
	}
}
