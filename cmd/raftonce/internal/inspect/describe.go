package inspect

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"

	"github.com/raftonce/raftonce/internal/wire"
)

// describe lists the fields of a record or an item by reflection, so that one
// added to the format shows up here too.
func describe(v any) Line {
	value := reflect.ValueOf(v).Elem()
	kind := snake(strings.TrimSuffix(value.Type().Name(), "Item"))
	line := Line{Kind: kind, Depth: 1, Fields: fields(value)}
	switch effect := v.(type) {
	case *wire.EffectItem:
		line.Fields = slices.Insert(line.Fields, 0, text("id", effect.ID()))
	case *wire.LaneEffectItem:
		line.Fields = slices.Insert(line.Fields, 0, text("id", (*wire.EffectItem)(effect).ID()))
	}
	return line
}

func (r *reader) commands(batch wire.Batch) {
	for i, command := range batch.Commands.All() {
		number := integer("number", batch.First+uint64(i))
		r.emit(Line{Kind: "command", Depth: 2, Fields: append([]Field{number}, fields(reflect.ValueOf(command))...)})
	}
}

// fields leaves out what is zero, and a session's ID: whoever has that can resume it.
func fields(v reflect.Value) (all []Field) {
	for i := range v.NumField() {
		declared, f := v.Type().Field(i), v.Field(i)
		name := snake(declared.Name)
		if !declared.IsExported() || f.IsZero() || declared.Name == "ID" {
			continue
		}
		switch value := f.Interface().(type) {
		case []byte:
			all = append(all, content(name, value))
		case string:
			all = append(all, content(name, []byte(value)))
		case []string:
			all = append(all, content(name, []byte(strings.Join(value, ", "))))
		case [16]byte:
			all = append(all, text(name, uuid.UUID(value).String()))
		case int64: // the formats use it for times only
			all = append(all, instant(name, value))
		case time.Duration:
			all = append(all, text(name, value.String()))
		case bool:
			all = append(all, Field{name, "true", []byte("true")})
		case wire.Owner:
			all = append(all, integer("service", value.Service()))
		case wire.Commands: // they get lines of their own
		default:
			switch {
			case f.Kind() == reflect.Struct:
				all = append(all, nested(declared, fields(f))...)
			case name == "hash":
				all = append(all, text(name, fmt.Sprintf("%016x", value)))
			case f.CanUint():
				all = append(all, integer(name, f.Uint()))
			case f.CanInt():
				all = append(all, integer(name, f.Int()))
			}
		}
	}
	return all
}

func nested(in reflect.StructField, all []Field) []Field {
	if !in.Anonymous {
		for i := range all {
			all[i].name = snake(in.Name) + "." + all[i].name
		}
	}
	return all
}

func snake(name string) string {
	var b strings.Builder
	for i, r := range name {
		if i > 0 && unicode.IsUpper(r) && !unicode.IsUpper(rune(name[i-1])) {
			b.WriteByte('_')
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}
