package ack

import (
	"errors"
	"strings"
	"testing"
)

func TestAnErrorIsExactlyOneOutcomeAndMatchesItsCause(t *testing.T) {
	cause := errors.New("the cause")
	for want, err := range []error{NotApplied(cause), Unknown(cause), Applied(cause, "the cause, as text")} {
		var applied *ServiceError
		for i, is := range []bool{errors.Is(err, ErrNotApplied), errors.Is(err, ErrUnknownOutcome), errors.As(err, &applied)} {
			if is != (i == want) {
				t.Errorf("%q: matches outcome %d is %t", err, i, is)
			}
		}
		if !errors.Is(err, cause) || !strings.Contains(err.Error(), cause.Error()) {
			t.Errorf("%q hides its cause", err)
		}
	}
}
