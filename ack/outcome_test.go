package ack

import (
	"errors"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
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

func TestOnlyThreeErrorsOfRaftProveThatNothingWasAppended(t *testing.T) {
	for err, notApplied := range map[error]bool{
		raft.ErrNotLeader: true, raft.ErrEnqueueTimeout: true, raft.ErrLeadershipTransferInProgress: true,
		raft.ErrLeadershipLost: false, raft.ErrRaftShutdown: false, raft.ErrAbortedByRestore: false, errors.New("disk full"): false,
		Unknown(raft.ErrNotLeader): false, NotApplied(raft.ErrRaftShutdown): true,
	} {
		got := Classify(err)
		if errors.Is(got, ErrNotApplied) != notApplied || errors.Is(got, ErrUnknownOutcome) == notApplied || !errors.Is(got, err) {
			t.Errorf("%q is classified as %q", err, got)
		}
	}
	if err := Classify(nil); err != nil {
		t.Errorf("nil is classified as %q", err)
	}
}
