package health

import (
	"testing"
	"time"
)

func TestFollowerKeepsUpOnlyWhileItAppliesWithinSecondsOfTheCommit(t *testing.T) {
	var p pace
	for _, step := range []struct {
		story           string
		second          int64
		applied, commit uint64
		want            bool
	}{
		{"it has just started to replay", 0, 1, 20, false},
		{"it is still replaying", 1, 10, 20, false},
		{"it has replayed, but too slowly to say that it keeps up", 9, 20, 30, false},
		{"it is a second behind", 10, 30, 40, true},
		{"its service pauses", 11, 31, 50, true},
		{"its service hangs", 15, 31, 90, false},
		{"it has all", 60, 90, 90, true},
	} {
		if got := p.keepsUp(step.applied, step.commit, time.Unix(step.second, 0)); got != step.want {
			t.Errorf("%s: got %v", step.story, got)
		}
	}
}
