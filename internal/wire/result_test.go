package wire_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/raftonce/raftonce/ack"
	"github.com/raftonce/raftonce/internal/wire"
)

const limit = 40

// received returns what a caller sees of a reply that has crossed the network.
func received(t *testing.T, reply wire.Reply) ([]byte, error) {
	t.Helper()
	decoded, err := wire.DecodeReply(reply.Encode())
	if err != nil {
		t.Fatal(err)
	}
	return decoded.Result()
}

func TestAReplyOfTheLargestSizeReachesItsCaller(t *testing.T) {
	want := strings.Repeat("x", limit)
	if got, err := received(t, wire.ReplyOf([]byte(want), nil, limit)); string(got) != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAServicesErrorReachesItsCallerAsTextAndCodeOnly(t *testing.T) {
	own := &ack.ServiceError{Code: -7, Message: "no funds"}
	for returned, code := range map[error]int{
		errors.New("plain"):         0,
		errors.New(""):              0,
		own:                         own.Code,
		fmt.Errorf("bank: %w", own): own.Code,
		// A service must not be able to say that its command has not applied.
		ack.NotApplied(wire.ErrTooLarge): 0,
	} {
		body, err := received(t, wire.ReplyOf([]byte("dropped"), returned, limit))
		var got *ack.ServiceError
		if !errors.As(err, &got) || got.Code != code || got.Message != returned.Error() || got.Unwrap() != nil || body != nil {
			t.Errorf("%q became %q, %#v", returned, body, err)
		}
	}
}

func TestAWrappedNilServiceErrorHasNoCode(t *testing.T) {
	var none error = (*ack.ServiceError)(nil)
	if reply := wire.ReplyOf(nil, fmt.Errorf("careless: %w", none), 100); reply.Status != wire.Failed || reply.Code != 0 {
		t.Fatalf("got %+v", reply)
	}
}

func TestAnOversizedResultCountsAsApplied(t *testing.T) {
	long := strings.Repeat("x", limit+1)
	for _, reply := range []wire.Reply{wire.ReplyOf([]byte(long), nil, limit), wire.ReplyOf(nil, errors.New(long), limit)} {
		_, err := received(t, reply)
		var applied *ack.ServiceError
		if !errors.As(err, &applied) || !errors.Is(err, wire.ErrTooLarge) || errors.Is(err, ack.ErrNotApplied) {
			t.Errorf("got %#v", err)
		}
	}
}

func TestARefusalCountsAsNotApplied(t *testing.T) {
	why := errors.New("the details")
	for status, cause := range map[wire.Status]error{
		wire.RefusedTooLarge: wire.ErrTooLarge,
		wire.KeyReused:       wire.ErrKeyReused,
		wire.KeysFull:        wire.ErrTooManyKeys,
	} {
		_, err := received(t, wire.ReplyBecause(status, why))
		var applied *ack.ServiceError
		if !errors.Is(err, ack.ErrNotApplied) || !errors.Is(err, cause) || errors.As(err, &applied) ||
			!strings.Contains(err.Error(), why.Error()) {
			t.Errorf("status %d: got %v", status, err)
		}
	}
}

func TestTheLibrarysOwnTextIsBounded(t *testing.T) {
	reply := wire.ReplyBecause(wire.RefusedTooLarge, errors.New(strings.Repeat("x", 2*wire.MaxText)))
	if len(reply.Body) != wire.MaxText {
		t.Errorf("the text has %d bytes; want %d", len(reply.Body), wire.MaxText)
	}
}

func TestEachEndOfASessionHasItsOwnCause(t *testing.T) {
	causes := []error{wire.ErrClosed, wire.ErrSessionExpired, wire.ErrRestored, wire.ErrTooManySessions}
	for reason, want := range map[wire.Reason]map[error]bool{
		wire.Closed:          {wire.ErrClosed: true},
		wire.Expired:         {wire.ErrSessionExpired: true},
		wire.Restored:        {wire.ErrSessionExpired: true, wire.ErrRestored: true},
		wire.TooManySessions: {wire.ErrTooManySessions: true},
	} {
		for _, cause := range causes {
			if got := errors.Is(reason.Err(), cause); got != want[cause] {
				t.Errorf("reason %d matches %q: %t", reason, cause, got)
			}
		}
	}
}
