package readindex

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestACallSharesOnlyAQuestionThatHasNotBeenAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers, got := make(chan uint64), make(chan uint64, 3)
		a := New(func(context.Context) (uint64, error) { return <-answers, nil })
		for range 3 {
			go func() {
				index, _ := a.Index(t.Context())
				got <- index
			}()
			synctest.Wait()
		}
		answers <- 1
		first := <-got
		answers <- 2
		if second, third := <-got, <-got; first != 1 || second != 2 || third != 2 {
			t.Errorf("the calls got %d, %d and %d; want 1, 2 and 2", first, second, third)
		}
	})
}

func TestFailuresAreAskedAgainWithPausesAndTheLastIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked := 0
		a := New(func(context.Context) (uint64, error) {
			asked++
			return 0, errors.New("an election is on")
		})
		ctx, cancel := context.WithTimeout(t.Context(), 10*maxPause)
		defer cancel()
		_, err := a.Index(ctx)
		time.Sleep(time.Hour) // in which nobody waits, so that nothing is asked
		a.Close(nil)
		if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "election") || asked < 10 || asked > 20 {
			t.Errorf("got the error %v, after %d questions", err, asked)
		}
	})
}

func TestAFinalFailureAndCloseEachEndACall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		why := errors.New("why")
		final := New(func(context.Context) (uint64, error) { return 0, FinalError{why} })
		if _, err := final.Index(t.Context()); !errors.Is(err, why) {
			t.Errorf("got the error %v", err)
		}
		slow := New(func(ctx context.Context) (uint64, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		})
		time.AfterFunc(time.Second, func() { slow.Close(why) })
		if _, err := slow.Index(t.Context()); !errors.Is(err, why) {
			t.Errorf("got the error %v", err)
		}
	})
}
