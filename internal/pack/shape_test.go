package pack

import (
	"math/big"
	"strings"
	"sync"
	"testing"
	"time"
)

// level is a number that codes itself.
type level byte

func (l level) MarshalBinary() ([]byte, error) { return []byte{byte(l)}, nil }

func (l *level) UnmarshalBinary(b []byte) error {
	*l = level(b[0])
	return nil
}

type (
	Stamp   struct{ time.Time }
	Stamped struct {
		time.Time
		Lost int
	}
)

func TestTypeThatWouldLoseSomethingIsRefusedByName(t *testing.T) {
	type shadowing struct {
		point
		X int
	}
	type retagged struct {
		A int `codec:"B"`
		B int
	}
	type renamed struct {
		point `codec:"Point"`
	}
	for _, c := range []struct {
		mention string
		err     error
	}{
		{".hidden is unexported", Check[[]*struct{ hidden int }]()},
		{".point is unexported", Check[renamed]()},
		{".N.neg is unexported", Check[struct{ N big.Int }]()},
		{".Any[] is of kind interface", Check[struct{ Any map[string]any }]()},
		{"[key] is of kind interface", Check[map[any]int]()},
		{"kind func", Check[func()]()},
		{"kind chan", Check[[1]chan int]()},
		{"kind complex128", Check[complex128]()},
		{"pointers in its keys", Check[map[*int]int]()},
		{"pointers in its keys", Check[map[struct{ P [1]*int }]int]()},
		{"pointer to a pointer", Check[**int]()},
		{".Time is embedded", Check[Stamped]()},
		{".Stamped.Time is embedded", Check[struct{ Stamped }]()},
		{".Time is embedded", Check[struct{ *time.Time }]()},
		{`.X is stored as "X"`, Check[shadowing]()},
		{`.B is stored as "B"`, Check[retagged]()},
		{".point is unexported", Check[struct{ *point }]()},
	} {
		if c.err == nil || !strings.Contains(c.err.Error(), c.mention) {
			t.Errorf("got the error %v; want it to mention %q", c.err, c.mention)
		}
	}
}

func TestWaysOutOfARefusalWork(t *testing.T) {
	type mended struct {
		point
		X     int `codec:"OuterX"`
		At    Stamp
		Level level
		Lock  *sync.Mutex `codec:"-"`
	}
	roundTrip(t, mended{point: point{1, 2}, X: 3, At: Stamp{time.Unix(4, 0).UTC()}, Level: 5})
}
