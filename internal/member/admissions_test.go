package member

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/raftonce/raftonce/internal/tcp"
	"github.com/raftonce/raftonce/internal/wire"
)

func TestRequestFitsItsFrameHoweverManyNodesHaveComeAndGone(t *testing.T) {
	long, admissions := strings.Repeat("<", wire.MaxLabel-4), map[string]uint64{}
	for i := range maxHeard {
		admissions[fmt.Sprint(long, i)] = 1 << 63
	}
	some := fitting(admissions)
	encoded, err := json.Marshal(request{Op: opWitness, ID: long, Addr: strings.Repeat("a", wire.MaxText), Successors: some})
	if err != nil || len(encoded) > tcp.MaxRequest || len(some) == 0 {
		t.Errorf("with %d admissions it has %d bytes, and the error %v", len(some), len(encoded), err)
	}
}
