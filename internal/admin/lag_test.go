package admin

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// applying is the script of a member that claims to be ready, and applies an entry
// each millisecond, this far behind the clock.
func applying(id string, behind time.Duration) func(*line) {
	start := time.Now().Add(-time.Hour)
	return func(out *line) {
		s := statusOf(id)
		s.Applied = uint64((time.Since(start) - behind).Milliseconds())
		s.Reached = s.Applied
		_ = out.send(answer{Final: true, Status: s}, nil)
	}
}

func problemsOf(ctx context.Context, t *testing.T, n1, n2 func(*line)) string {
	t.Helper()
	c := clientOf(t, map[string]func(*line){"n1": n1, "n2": n2})
	c.Addrs = []string{"n1", "n2"}
	r, err := c.Survey(ctx)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(r.Problems, "\n")
}

func TestFollowerThousandsOfEntriesBehindABusyLeaderIsSoundIfItKeepsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if problems := problemsOf(t.Context(), t, applying("n1", 0), applying("n2", toleratedLag-askPause)); problems != "" {
			t.Error(problems)
		}
	})
}

func TestMemberThatClaimsToBeReadyIsJudgedByHowFarTheOthersAre(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if problems := problemsOf(t.Context(), t, applying("n1", 0), applying("n2", 2*toleratedLag)); !strings.HasPrefix(problems, `node "n2" lags`) {
			t.Errorf("with a slow follower: %q", problems)
		}
		if problems := problemsOf(t.Context(), t, applying("n1", 2*toleratedLag), applying("n2", 0)); !strings.HasPrefix(problems, `node "n1" lags`) {
			t.Errorf("with a slow leader: %q", problems)
		}
	})
}

func TestTimeoutTooShortToJudgeAFollowerDoesNotPassIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), toleratedLag/3+askPause/2)
		defer cancel()
		if problems := problemsOf(ctx, t, applying("n1", 0), applying("n2", time.Minute)); !strings.Contains(problems, "no time was left") {
			t.Errorf("got %q", problems)
		}
	})
}
