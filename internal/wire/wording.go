package wire

import (
	"fmt"
	"strings"
)

// Errors are reworded with every release, and with Go's. So from format 2 a short text decides nothing, and
// replicas may differ in it.
const (
	// WordingFormat is the first in which that is so.
	WordingFormat = 2
	// MaxWording is the longest such text.
	MaxWording = 4<<10 - 1

	wordedSize = 256 // what such a reply counts for
)

// IsWorded reports whether the reply is an error with a short text.
func (r Reply) IsWorded() bool {
	return r.Status != OK && r.Status != Nothing && r.Status != Coded && len(r.Body) <= MaxWording
}

// StoredSize is what an encoded reply counts for, from format 2.
func StoredSize(encoded []byte) int {
	if len(encoded) > 0 && Status(encoded[0]) != OK {
		if r, _ := DecodeReply(encoded); r.IsWorded() {
			return wordedSize
		}
	}
	return len(encoded)
}

// Unworded returns what must be equal in an encoded reply on all replicas.
func Unworded(encoded []byte) []byte {
	if r, _ := DecodeReply(encoded); r.IsWorded() {
		return Reply{Status: r.Status, Code: r.Code, Replayed: r.Replayed}.Encode()
	}
	return encoded
}

// unknownError is an ErrUnknownCommand of the library's own.
type unknownError struct{ error }

func (e unknownError) Unwrap() error { return e.error }

// Unknown returns an ErrUnknownCommand that says more, and for which [IsUntouched] holds.
func Unknown(detail string) error { return unknownError{fmt.Errorf("%w%s", ErrUnknownCommand, detail)} }

// IsUntouched reports whether err says that no code of a service's has acted on the command. An error that
// only wraps ErrUnknownCommand does not: that may be about one step of a command whose others have run.
func IsUntouched(err error) bool {
	_, own := err.(unknownError)           //nolint:errorlint // See above.
	return own || err == ErrUnknownCommand //nolint:errorlint // Likewise.
}

// SaysUnknown reports whether an error's text is one by which a client knows ErrUnknownCommand.
func SaysUnknown(text string) bool {
	rest, found := strings.CutPrefix(text, ErrUnknownCommand.Error())
	return found && (rest == "" || strings.HasPrefix(rest, ": ") || strings.HasPrefix(rest, ` "`))
}
