package counter

import (
	"context"
	"testing"
)

func TestCheckAcceptsOnlyTheAckedCount(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel() // a replica that is behind is not waited for
	for name, test := range map[string]struct {
		counts []uint64
		ok     bool
	}{
		"equal":    {[]uint64{7, 7, 7}, true},
		"lost":     {[]uint64{7, 6, 7}, false},
		"repeated": {[]uint64{7, 7, 8}, false},
	} {
		err := Check(ctx, 7, func() ([]uint64, error) { return test.counts, nil })
		if (err == nil) != test.ok {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
