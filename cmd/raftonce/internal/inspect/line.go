package inspect

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxShown is how much of a command or a reply a person sees. JSON has all of it.
const maxShown = 200

// Line is one thing on disk. It belongs to the last line before it of a lower Depth.
type Line struct {
	Kind   string
	Depth  int
	Fields []Field
}

// Field is a named value, in both of its forms.
type Field struct {
	name, text string
	json       []byte
}

func integer[N ~int | ~int64 | ~uint64](name string, n N) Field {
	return Field{name, fmt.Sprint(n), fmt.Append(nil, n)}
}

func text(name, s string) Field {
	encoded, _ := json.Marshal(s) // a string cannot fail
	return Field{name, strconv.Quote(s), encoded}
}

// content is for users' bytes. JSON has them as text if they are, and else as
// an object with their base64.
func content(name string, b []byte) Field {
	f := text(name, string(b))
	if !utf8.Valid(b) {
		f.json, _ = json.Marshal(map[string][]byte{"base64": b})
	}
	if len(b) > maxShown {
		f.text = fmt.Sprintf("%q...(%d bytes)", b[:maxShown], len(b))
	}
	return f
}

func (l Line) String() string {
	s := strings.Repeat("  ", l.Depth) + l.Kind
	for _, f := range l.Fields {
		s += " " + f.name + "=" + f.text
	}
	return s
}

// MarshalJSON returns a flat object.
func (l Line) MarshalJSON() ([]byte, error) {
	b := fmt.Appendf(nil, `{"kind":%q,"depth":%d`, l.Kind, l.Depth)
	for _, f := range l.Fields {
		b = fmt.Appendf(b, ",%q:%s", f.name, f.json)
	}
	return append(b, '}'), nil
}
