package pack

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func wantStreamed[T any](t *testing.T, v T) {
	t.Helper()
	var written bytes.Buffer
	whole := encode(t, v)
	if n, err := Write(&written, &v); err != nil || int(n) != len(whole) || !bytes.Equal(written.Bytes(), whole) {
		t.Fatalf("a %T: wrote %d bytes, with the error %v, and not the %d of Append", v, n, err, len(whole))
	}
	var got T
	if err := Read(iotest.HalfReader(&written), &got); err != nil || !reflect.DeepEqual(got, v) {
		t.Fatalf("a %T has not come back whole: %v", v, err)
	}
	for _, bad := range [][]byte{whole[:len(whole)/2], whole[:len(whole)-1], append(whole, 0)} {
		if Read(bytes.NewReader(bad), new(T)) == nil {
			t.Errorf("a %T was read from %d of its %d bytes", v, len(bad), len(whole))
		}
	}
}

func TestAStreamHasTheSameBytesOnEachSideOfALargeMap(t *testing.T) {
	for _, n := range []int{1, largeMap - 1, largeMap, 2*largeMap + 1} {
		named := make(map[string]map[int]bool, n)
		for i := range n {
			named[fmt.Sprint(i)] = filled(i % 3)
		}
		wantStreamed(t, named)
		wantStreamed(t, map[bool]map[int]bool{false: filled(n), true: filled(n + 1)})
	}
	wantStreamed(t, []string{"a", strings.Repeat("long ", readBytes), "z"})
}

func TestALargeMapWhoseKeysWouldMergeIsNotWritten(t *testing.T) {
	times, start := map[time.Time]bool{}, time.Unix(1e9, 0).UTC()
	for i := range largeMap {
		times[start.Add(time.Duration(i))] = true
	}
	times[start.Add(99).In(time.FixedZone("east", 3600))] = true
	if _, err := Write(io.Discard, &times); !errors.Is(err, errSameKeys) {
		t.Errorf("got the error %v", err)
	}
}

func TestAStreamThatClaimsMoreThanItHasCostsLittle(t *testing.T) {
	huge := "\x7f\xff\xff\xff"
	cost := allocated(func() {
		for i, err := range []error{
			Read(strings.NewReader("\xdd"+huge), new([][64]int)),
			Read(strings.NewReader("\xdf"+huge), new(map[int]int)),
			Read(strings.NewReader("\xc6"+huge), new([]byte)),
			Read(strings.NewReader("\xdb"+huge), new(string)),
		} {
			if err == nil {
				t.Errorf("stream %d was read", i)
			}
		}
	})
	if cost > 64<<20 {
		t.Errorf("allocated %d bytes", cost)
	}
}

func TestAZeroFieldThatIsTaggedChangesNoByte(t *testing.T) {
	type (
		before struct{ A int }
		after  struct {
			A      int
			Number float64          `codec:",omitzero"`
			Map    map[int]int      `codec:"m,omitzero"`
			At     time.Time        `codec:",omitzero"`
			Inner  struct{ X bool } `codec:",omitzero"`
		}
	)
	zero := after{A: 1, At: time.Time{}.In(time.FixedZone("east", 3600))}
	if got, want := encode(t, zero), encode(t, before{1}); !bytes.Equal(got, want) {
		t.Errorf("got %q; want %q", got, want)
	}
	wantStreamed(t, after{Map: map[int]int{}})
	wantStreamed(t, after{Number: 1, At: time.Unix(0, 0).UTC(), Inner: struct{ X bool }{true}})
}

func TestAStreamOfNestedFalseCountsCostsLittle(t *testing.T) {
	type tree []tree
	claims := strings.Repeat("\xdc\xa0\x00", maxDepth) // 40,960 elements at each depth
	cost := allocated(func() {
		if Read(strings.NewReader(claims), new(tree)) == nil {
			t.Error("the stream was read")
		}
	})
	if cost > 16<<20 {
		t.Errorf("%d bytes made Read allocate %d MiB", len(claims), cost>>20)
	}
}

func TestReadPassesOnAReadersUnexpectedEOF(t *testing.T) {
	// So does gzip report a stream that has lost its checksum.
	r := io.MultiReader(bytes.NewReader(encode(t, []int{1, 2, 3})), iotest.ErrReader(io.ErrUnexpectedEOF))
	if Read(r, new([]int)) == nil {
		t.Error("the reader's error was taken for its end")
	}
}

func TestStrictRefusesAnUnknownListThatIsNotEmpty(t *testing.T) {
	type (
		booking  struct{ Seats []int }
		misspelt struct{ Saets []int }
	)
	if got, err := DecodeStrictly[booking](encode(t, misspelt{[]int{0}})); !errors.Is(err, ErrUnknownField) {
		t.Errorf("seat 0 was dropped in silence: got %+v and the error %v", got, err)
	}
}

// stamp is like many a wrapper: its zero value has nothing to marshal.
type stamp struct{ at *time.Time }

func (s stamp) MarshalBinary() ([]byte, error) { return s.at.MarshalBinary() }
func (s *stamp) UnmarshalBinary(b []byte) error {
	s.at = new(time.Time)
	return s.at.UnmarshalBinary(b)
}

func TestOmitZeroSuitsATypeWhoseZeroDoesNotMarshal(t *testing.T) {
	type receipt struct {
		Paid stamp `codec:",omitzero"`
	}
	at := time.Unix(1e9, 0).UTC()
	for name, v := range map[string]receipt{"zero": {}, "set": {stamp{&at}}} {
		if _, err := Append(nil, &v); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
