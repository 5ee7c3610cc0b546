package pack

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
)

func encode[T any](t testing.TB, v T) []byte {
	t.Helper()
	encoded, err := Append(nil, &v)
	if err != nil {
		t.Fatalf("a %T does not encode: %v", v, err)
	}
	return encoded
}

// roundTrip returns the first byte of each value's encoding.
func roundTrip[T any](t *testing.T, values ...T) (codes []byte) {
	t.Helper()
	if err := Check[T](); err != nil {
		t.Fatal(err)
	}
	for i, v := range values {
		encoded := encode(t, v)
		if got, err := Decode[T](encoded); err != nil || !reflect.DeepEqual(got, v) {
			t.Errorf("%T number %d came back as %.200s, with the error %v", v, i, fmt.Sprintf("%#v", got), err)
		}
		for _, size := range []int{0, 1, 2, 3, 4, len(encoded) / 2, len(encoded) - 1} {
			if size < len(encoded) && scan(encoded[:size]) == nil {
				t.Errorf("%T number %d passes with %d of its %d bytes", v, i, size, len(encoded))
			}
		}
		codes = append(codes, encoded[0])
	}
	return codes
}

func filled(n int) map[int]bool {
	m := map[int]bool{}
	for i := range n {
		m[i] = true
	}
	return m
}

func TestEveryFormComesBackWhole(t *testing.T) {
	text := func(n int) string { return strings.Repeat("x", n) }
	codes := slices.Concat(
		roundTrip[*int](t, nil, new(int)),
		roundTrip(t, false, true),
		roundTrip[int64](t, 0, 127, -1, -32, -33, math.MinInt16, math.MinInt32, math.MinInt64, math.MaxInt64),
		roundTrip[uint64](t, math.MaxUint8, math.MaxUint16, math.MaxUint32, math.MaxUint64),
		roundTrip[float32](t, 1.5),
		roundTrip(t, math.Pi, math.Inf(-1)),
		roundTrip(t, "", "\xff", text(31), text(32), text(256), text(1<<16)),
		roundTrip(t, make([]byte, 1), make([]byte, 256), make([]byte, 1<<16)),
		roundTrip(t, make([]bool, 15), make([]bool, 16), make([]bool, 1<<16)),
		roundTrip(t, filled(15), filled(16), filled(1<<16)),
		roundTrip(t, time.Time{}, time.Unix(1, 0).UTC(), time.Unix(1, 1).UTC(), time.Unix(-1, 1).UTC(), time.Unix(1<<35, 0).UTC()),
	)
	for code := byte(0xc0); code <= 0xdf; code++ {
		unused := code == 0xc1 || bytes.IndexByte([]byte{0xc8, 0xc9, 0xd4, 0xd5, 0xd8}, code) >= 0 // extensions that fit no time
		if seen := slices.Contains(codes, code); seen == unused {
			t.Errorf("the form %#x: written is %v", code, seen)
		}
	}
}

type point struct{ X, Y int }

func TestEmptyAndNilStayApart(t *testing.T) {
	type holder struct {
		Map   map[string]int `codec:",omitempty"`
		Slice []point
		Ints  []int
		Bytes []byte
		Lists map[string][]byte
		Maps  map[string]map[int]int
	}
	roundTrip(t, holder{}, holder{
		map[string]int{}, []point{}, []int{}, []byte{},
		map[string][]byte{"nil": nil, "empty": {}},
		map[string]map[int]int{"nil": nil, "empty": {}},
	})
	roundTrip(t, []byte(nil), []byte{})
	roundTrip(t, []string(nil), []string{})
	roundTrip(t, [][]byte{nil, {}, {1}})
	roundTrip(t, map[string]int(nil), map[string]int{})
	roundTrip(t, map[string]*point{"nil": nil, "zero": {}, "set": {1, 2}})
	roundTrip(t, struct{}{})
	roundTrip(t, nil, new(time.Time))
	roundTrip(t, nil, new(netip.Addr))
}

func TestStructsInAMapShareNothing(t *testing.T) {
	type account struct {
		History []int
		Cards   map[string]bool
		Limit   *point
	}
	roundTrip(t, map[string]account{
		"a": {[]int{100}, map[string]bool{"x": true}, &point{1, 2}},
		"b": {[]int{7}, map[string]bool{"y": true}, &point{3, 4}},
	})
}

func TestArraysAndUnusualKeysComeBackWhole(t *testing.T) {
	type id [16]byte
	type name string
	roundTrip(t, id{}, id{1, 15: 2})
	roundTrip(t, [2]point{{1, 2}, {3, 4}})
	roundTrip(t, map[id]id{{1}: {2}, {3}: {4}})
	roundTrip(t, map[point]point{{1, 2}: {3, 4}, {2, 1}: {}})
	roundTrip(t, map[level][]level{1: {2, 3}})
	roundTrip(t, map[name][]name{"a": {"b"}, "c": nil})
	roundTrip(t, map[time.Time]time.Time{time.Unix(1, 0).UTC(): {}, time.Unix(2, 5).UTC(): time.Unix(3, 0).UTC()})
	roundTrip(t, map[netip.Addr]netip.Addr{netip.IPv6Loopback(): {}, netip.IPv4Unspecified(): netip.IPv6Loopback()})
	roundTrip(t, struct {
		point
		Z int
	}{point{1, 2}, 3})
}

func TestTimeComesBackInUTC(t *testing.T) {
	local := time.Unix(1e9, 7).In(time.FixedZone("east", 3600))
	if got, err := Decode[time.Time](encode(t, local)); err != nil || !got.Equal(local) || got.Location() != time.UTC {
		t.Fatalf("got %v and the error %v; want %v", got, err, local.UTC())
	}
	type date struct{ Stamp }
	if got, err := Decode[date](encode(t, date{Stamp{local}})); err != nil || got != (date{Stamp{local.UTC()}}) {
		t.Fatalf("an embedded time came back as %v, with the error %v; want %v", got, err, local.UTC())
	}
}

func TestEqualValuesHaveEqualBytes(t *testing.T) {
	type value struct {
		Strings map[string]int
		Floats  map[float64]string
		Structs map[point]map[uint8]bool
		Arrays  map[[2]byte]int
		Times   map[time.Time]int
	}
	build := func(order []int) value {
		v := value{map[string]int{}, map[float64]string{}, map[point]map[uint8]bool{}, map[[2]byte]int{}, map[time.Time]int{}}
		for _, i := range order {
			v.Strings[strconv.Itoa(i)], v.Floats[float64(i)], v.Arrays[[2]byte{byte(i)}] = i, "f", i
			v.Structs[point{i % 5, i}], v.Times[time.Unix(int64(i), 0).UTC()] = map[uint8]bool{1: true, 2: false, 3: true}, i
		}
		return v
	}
	first := encode(t, build(rand.Perm(40)))
	for range 20 {
		if order := rand.Perm(40); !bytes.Equal(first, encode(t, build(order))) {
			t.Fatalf("the bytes differ for maps filled in the order %v", order)
		}
	}
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestLargeBytesCostTheirSizeAndShareNothing(t *testing.T) {
	type holder struct{ Bytes []byte }
	const size = 16 << 20
	encoded := encode(t, holder{bytes.Repeat([]byte{7}, size)})
	var got holder
	var err error
	if cost := allocated(func() { got, err = Decode[holder](encoded) }); err != nil || cost > 3*size {
		t.Fatalf("decoding %d bytes allocated %d, with the error %v", size, cost, err)
	}
	clear(encoded)
	if bytes.Count(got.Bytes, []byte{7}) != size {
		t.Fatal("the value changed with its encoding")
	}
}

// tree has a field of each sort, and can nest as deep as its input.
type tree struct {
	Name     string
	Bytes    []byte
	ID       [4]byte
	Pair     [2]int8
	At       time.Time
	Counts   map[string]uint16
	Points   map[point]*point
	Children []tree
	Branches map[int8]tree
}

func TestBadBytesAreRefusedAtLittleCost(t *testing.T) {
	for name, c := range map[string]struct {
		input string
		want  error
	}{
		"nothing":              {"", errCutOff},
		"nil":                  {"\xc0", errMismatch},
		"trailing bytes":       {"\x80\x00", errTrailing},
		"empty extensions":     {"\x81\xa1x" + strings.Repeat("\xc7\x00\x01", 1<<20), errExtension},
		"the unused code":      {"\xc1", errExtension},
		"deep nesting":         {"\x81\xa1x" + strings.Repeat("\x91", 1<<20) + "\x00", errDeep},
		"a false array length": {"\x81\xa8Children\xdd\x7f\xff\xff\xff", errCutOff},
		"a false map length":   {"\xdf\xff\xff\xff\xff", errCutOff},
		"a false bytes length": {"\x81\xa5Bytes\xc6\x7f\xff\xff\xff", errCutOff},
		"another type":         {"\x81\xa6Counts\x01", errMismatch},
		"a number too large":   {"\x81\xa4Pair\x92\xcd\x01\x00\x00", errMismatch},
		"a negative number":    {"\x81\xa6Counts\x81\xa1a\xff", errMismatch},
		"one key twice":        {"\x81\xa6Counts\x82\xa1a\x01\xa1a\x02", errMismatch},
		"too many nanoseconds": {"\x81\xa2At\xd7\xff\xff\xff\xff\xff\x00\x00\x00\x00", errMismatch},
		"an array too long":    {"\x81\xa4Pair\x93\x01\x02\x03", errMismatch},
	} {
		input := []byte(c.input)
		var err error
		if cost := allocated(func() { _, err = Decode[tree](input) }); !errors.Is(err, c.want) || cost > 1<<20 {
			t.Errorf("%s: got the error %v, for %d bytes allocated; want %v", name, err, cost, c.want)
		}
	}
}

func TestValueThatCouldNotBeReadBackIsNotWritten(t *testing.T) {
	type link struct{ Next *link }
	chain := func(n int) (head *link) {
		for range n {
			head = &link{head}
		}
		return head
	}
	roundTrip(t, chain(maxDepth))
	if _, err := Append(nil, chain(maxDepth+1)); !errors.Is(err, errDeep) {
		t.Errorf("a chain too long gave the error %v", err)
	}
	ring := chain(3)
	ring.Next.Next.Next = ring
	type loop map[string]loop
	maps := loop{}
	maps["self"] = maps
	_, pointersErr := Append(nil, ring)
	_, mapsErr := Append(nil, &maps)
	if !errors.Is(pointersErr, errDeep) || !errors.Is(mapsErr, errDeep) {
		t.Errorf("rings gave the errors %v and %v", pointersErr, mapsErr)
	}

	at := time.Unix(1, 0)
	if _, err := Append(nil, &map[time.Time]int{at.UTC(): 1, at.In(time.FixedZone("east", 3600)): 2}); !errors.Is(err, errSameKeys) {
		t.Errorf("one time in two zones gave the error %v", err)
	}
	if _, err := Append(nil, &map[[1]url.URL]int{{{Scheme: "http"}}: 1, {{Scheme: "HTTP"}}: 2}); !errors.Is(err, errSameKeys) {
		t.Errorf("two keys that their type reads as one gave the error %v", err)
	}
	if _, err := Append(nil, &map[float64]int{math.NaN(): 1}); err == nil {
		t.Error("a key that can never be found was encoded")
	}
}

func TestPointerToAStructsOwnFirstFieldIsNoRing(t *testing.T) {
	type holder struct {
		Head point
		Tail *point
	}
	h := &holder{Head: point{1, 2}}
	h.Tail = &h.Head
	roundTrip(t, h)
}

func TestTypeThatCannotReadItsOwnZeroValueComesBack(t *testing.T) {
	roundTrip(t, uuid.NullUUID{}, uuid.NullUUID{UUID: uuid.UUID{1}, Valid: true})
}

func TestValueThatItsOwnTypeCannotReadIsNotWritten(t *testing.T) {
	if _, err := Append(nil, &url.URL{Scheme: "https", Host: "a space"}); !errors.Is(err, errOneWay) {
		t.Fatalf("got the error %v", err)
	}
}

func TestMisfitIsNamedByItsFields(t *testing.T) {
	type (
		before struct{ Accounts []struct{ Balance string } }
		after  struct{ Accounts []struct{ Balance int } }
	)
	_, err := Decode[after](encode(t, before{[]struct{ Balance string }{{"100"}}}))
	if !errors.Is(err, errMismatch) || !strings.HasSuffix(err.Error(), "at Accounts.Balance") {
		t.Fatalf("got the error %v", err)
	}
}

func TestPanicInUnmarshalBinaryIsAnError(t *testing.T) {
	if _, err := Decode[level](encode(t, []byte{})); !errors.Is(err, errMismatch) {
		t.Fatalf("got the error %v", err)
	}
}

func TestFieldsMayBeAddedAndRemoved(t *testing.T) {
	type next struct {
		Renamed int `codec:"X"`
		Z       int
	}
	if got, err := Decode[next](encode(t, point{1, 2})); err != nil || got != (next{Renamed: 1}) {
		t.Fatalf("got %+v and the error %v", got, err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(encode(f, tree{}))
	f.Add(encode(f, tree{
		"a", []byte{1}, [4]byte{2}, [2]int8{-3}, time.Unix(4, 5), map[string]uint16{"b": 6},
		map[point]*point{{7, 8}: {9, 10}}, []tree{{Name: "c"}}, map[int8]tree{1: {Bytes: []byte{1}}, 2: {Bytes: []byte{2}}},
	}))
	f.Add([]byte("\x81\xa1x\xc7\x00\x01"))
	f.Fuzz(func(t *testing.T, input []byte) {
		first, err := Decode[tree](input)
		if err != nil {
			return
		}
		// A replica that holds a value must equal one that got it from a snapshot.
		encoded, err := Append(nil, &first)
		if errors.Is(err, errDeep) {
			return // the fields that the input left out add a level
		}
		second, decodeErr := Decode[tree](encoded)
		if err != nil || decodeErr != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%#v came back as %#v, with the errors %v and %v", first, second, err, decodeErr)
		}
	})
}
