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

func TestContactReturnsOnlyWithARequestThatCannotBeFromBeforeTheSilence(t *testing.T) {
	var c contact
	for _, step := range []struct {
		story      string
		heard, now int64 // in milliseconds
		want       bool
	}{
		{"it follows", 1000, 1010, true},
		{"it is cut off", 1000, 5000, true},
		{"that has lasted", 1000, 7000, false},
		{"the old requests arrive", 9000, 9010, false},
		{"and more of them", 9020, 9050, false},
		{"a new one arrives", 9200, 9210, true},
		{"it has led for a minute, and the new leader's request comes before the first look", 70_000, 70_010, false},
		{"nothing more has come", 70_000, 70_050, false},
		{"the next one arrives", 70_200, 70_210, true},
	} {
		if got := c.holds(time.UnixMilli(step.heard), time.UnixMilli(step.now), maxDelay); got != step.want {
			t.Errorf("%s: got %v", step.story, got)
		}
	}
}

// A leader that is cut off has never heard of a commit. The first request to reach it may
// have been on its way for as long as the cut.
func TestHavingNeverHeardIsASilenceToo(t *testing.T) {
	var c contact
	for second := range int64(20) {
		c.holds(time.Time{}, time.Unix(second, 0), maxDelay)
	}
	if c.holds(time.UnixMilli(20_000), time.UnixMilli(20_010), maxDelay) {
		t.Error("the first request after 20 seconds counts as news")
	}
	if !c.holds(time.UnixMilli(20_200), time.UnixMilli(20_210), maxDelay) {
		t.Error("a later one does not")
	}
}
