package web

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/raftonce/raftonce"
)

// An endpoint turns requests into commands, or queries, of type T.
type endpoint[T any] struct {
	settings
	methods []string
	bind    func(*http.Request, *T) error // or nil
	encode  func(T) ([]byte, error)
}

func newEndpoint[T any](encode func(T) ([]byte, error), opts []Option) *endpoint[T] {
	e := &endpoint[T]{settings: settings{timeout: defaultTimeout, maxBody: defaultMaxBody}, encode: encode}
	for _, opt := range opts {
		opt(&e.settings)
		if e.binder == nil {
			continue
		}
		bind, ok := e.binder.(func(*http.Request, *T) error)
		if !ok {
			panic(fmt.Sprintf("web: Bind was given a %T, and not a %T", e.binder, bind))
		}
		e.bind, e.binder = inTurn(e.bind, bind), nil
	}
	return e
}

// inTurn keeps a second Bind from undoing the first, which may be the one that sets the caller's identity.
func inTurn[T any](first, second func(*http.Request, *T) error) func(*http.Request, *T) error {
	if first == nil {
		return second
	}
	return func(r *http.Request, into *T) error {
		if err := first(r, into); err != nil {
			return err
		}
		return second(r, into)
	}
}

func allow(w http.ResponseWriter, r *http.Request, methods []string) *problem {
	if slices.Contains(methods, r.Method) {
		return nil
	}
	allowed := strings.Join(methods, ", ")
	w.Header().Set("Allow", allowed)
	return wrongMethod.with("the method %s is not allowed here; use %s", r.Method, allowed)
}

// read returns what to submit. Those bytes are the same however the request's JSON is spaced or ordered.
func (e *endpoint[T]) read(w http.ResponseWriter, r *http.Request) ([]byte, *problem) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, e.maxBody))
	if limit := new(http.MaxBytesError); errors.As(err, &limit) {
		return nil, tooLarge.with("the body has more than %d bytes", limit.Limit)
	} else if err != nil {
		return nil, badBody.with("the body did not arrive whole")
	}
	var value T
	if needed := e.bind == nil && reflect.TypeFor[T]().Size() > 0; needed || len(body) > 0 {
		if err := decode(body, &value); err != nil {
			return nil, badBody.with("%v", err)
		}
	}
	if e.bind != nil {
		if err := e.bind(r, &value); err != nil {
			p := badRequest.with("%v", err)
			if own := new(raftonce.ServiceError); errors.As(err, &own) {
				p.takeCode(own)
			}
			return nil, p
		}
	}
	encoded, err := e.encode(value)
	if err != nil {
		return nil, badBody.with("%v", err)
	}
	return encoded, nil
}

// decode takes one value, whose fields must all be known.
func decode[T any](body []byte, into *T) error {
	const space = " \t\r\n"
	switch body := bytes.Trim(body, space); {
	case len(body) == 0:
		return errors.New("the body is empty; send JSON")
	case string(body) == "null":
		return errors.New("the body is null")
	case !utf8.Valid(body):
		return errors.New("the body is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return explain(err)
	}
	if end := decoder.InputOffset(); len(bytes.TrimLeft(body[end:], space)) > 0 {
		return fmt.Errorf("the body goes on after its JSON value, at byte %d", end)
	}
	return nil
}

// explain words an error of encoding/json for a caller who knows nothing of Go.
func explain(err error) error {
	var (
		syntax *json.SyntaxError
		kind   *json.UnmarshalTypeError
	)
	switch {
	case errors.As(err, &syntax):
		return fmt.Errorf("the body is not JSON: %w, at byte %d", err, syntax.Offset)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the body is not JSON: it ends too soon")
	case errors.As(err, &kind) && kind.Field != "":
		return fmt.Errorf("the field %q takes %s, and got a JSON %s", kind.Field, describe(kind.Type), kind.Value)
	case errors.As(err, &kind):
		return fmt.Errorf("the body takes %s, and got a JSON %s", describe(kind.Type), kind.Value)
	}
	return errors.New(strings.TrimPrefix(err.Error(), "json: "))
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Slice, reflect.Array:
		return "an array"
	default:
		return "a value of type " + t.Kind().String()
	}
}
