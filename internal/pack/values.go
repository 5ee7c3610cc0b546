package pack

import (
	"math"
	"reflect"
	"time"
)

// token is a value without those that it contains.
type token []byte

// decode is for the forms that contain no other value.
func (t token) decode(s *shape, v reflect.Value) bool {
	switch s.form {
	case asBool:
		v.SetBool(t[0] == trueCode)
		return t[0] == trueCode || t[0] == falseCode
	case asInt:
		x, negative, ok := t.integer()
		v.SetInt(int64(x))
		return ok && negative == (int64(x) < 0) && !v.OverflowInt(int64(x))
	case asUint:
		x, negative, ok := t.integer()
		v.SetUint(x)
		return ok && !negative && !v.OverflowUint(x)
	case asFloat:
		x, ok := t.float()
		v.SetFloat(x)
		return ok && !v.OverflowFloat(x)
	case asTime:
		at, ok := t.time()
		*timeIn(v) = at
		return ok
	default:
		content, ok := t.content()
		return ok && setContent(s, v, content)
	}
}

func setContent(s *shape, v reflect.Value, content []byte) bool {
	switch s.form {
	case asString:
		v.SetString(string(content))
		return true
	case asBinary:
		return unmarshal(v, content) == nil
	default:
		if v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), len(content), len(content)))
		}
		return copy(v.Bytes(), content) == len(content)
	}
}

func (t token) isCounted(small, code16 byte) bool { return t[0]&0xf0 == small || t[0]&^1 == code16 }

// content returns the bytes of a string, or of bytes: not all languages tell them apart.
func (t token) content() ([]byte, bool) {
	switch code := t[0]; {
	case code&0xe0 == smallStringCode:
		return t[1:], true
	case code >= string8Code && code <= string8Code+2:
		return t[1+1<<(code-string8Code):], true
	case code >= bytes8Code && code <= bytes8Code+2:
		return t[1+1<<(code-bytes8Code):], true
	}
	return nil, false
}

// integer returns a negative one in two's complement.
func (t token) integer() (x uint64, negative, ok bool) {
	switch code := t[0]; {
	case int8(code) >= -32:
		return uint64(int8(code)), int8(code) < 0, true
	case code&^3 == uint8Code:
		return bigEndian(t[1:]), false, true
	case code&^3 == int8Code:
		unused := 64 - 8*len(t[1:])
		signed := int64(bigEndian(t[1:])<<unused) >> unused
		return uint64(signed), signed < 0, true
	}
	return 0, false, false
}

// float takes an integer too, as which some languages write a whole number.
func (t token) float() (float64, bool) {
	switch x, negative, ok := t.integer(); {
	case t[0] == float32Code:
		return float64(math.Float32frombits(uint32(bigEndian(t[1:])))), true
	case t[0] == float64Code:
		return math.Float64frombits(bigEndian(t[1:])), true
	case negative:
		return float64(int64(x)), true
	default:
		return float64(x), ok
	}
}

func (t token) time() (_ time.Time, ok bool) {
	var seconds, nanos uint64
	switch t[0] {
	case time32Code, time64Code:
		both := bigEndian(t[2:])
		seconds, nanos = both&(1<<34-1), both>>34
	case time96Code:
		seconds, nanos = bigEndian(t[7:]), bigEndian(t[3:7])
	default:
		return time.Time{}, false
	}
	return time.Unix(int64(seconds), int64(nanos)).UTC(), nanos < uint64(time.Second)
}
