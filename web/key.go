package web

import (
	"crypto/sha256"
	"encoding/binary"
	"net/http"
	"strings"

	"github.com/raftonce/raftonce"
)

const (
	keyHeader = "Idempotency-Key"
	maxKey    = 256
)

// key is a request's. Its text is empty if there is none.
type key struct{ tenant, text string }

func (s *settings) keyOf(r *http.Request) (k key, _ *problem) {
	if s.tenant != nil {
		if k.tenant = s.tenant(r); k.tenant == "" {
			return k, noTenant.with("the request is of no tenant")
		}
	}
	values := r.Header[keyHeader]
	switch {
	case len(values) == 0 && s.optionalKey:
		return k, nil
	case len(values) == 0:
		return k, missingKey.with("the %s header is missing; send a new random string for each command, and the same one for its retries", keyHeader)
	case len(values) > 1:
		return k, badKey.with("there are %d %s headers; send one", len(values), keyHeader)
	}
	text, ok := unquote(values[0])
	switch {
	case !ok:
		return k, badKey.with("the %s header begins with a quote, and is not one quoted string", keyHeader)
	case text == "":
		return k, badKey.with("the %s header is empty", keyHeader)
	case len(text) > maxKey:
		return k, badKey.with("the %s header has %d bytes, and may have %d", keyHeader, len(text), maxKey)
	}
	k.text = text
	return k, nil
}

// unquote reads a string of RFC 8941, which the draft asks for, or a bare one, which most callers send.
func unquote(value string) (text string, ok bool) {
	if !strings.HasPrefix(value, `"`) {
		return value, true
	}
	var unquoted []byte
	for i := 1; i < len(value); i++ {
		switch value[i] {
		case '"':
			return string(unquoted), i == len(value)-1
		case '\\':
			if i++; i == len(value) || (value[i] != '"' && value[i] != '\\') {
				return "", false
			}
		}
		unquoted = append(unquoted, value[i])
	}
	return "", false
}

// option returns nil if there is no key. What it gives the cluster is stored there, and must never change: a retry
// may reach a later release. It is a hash, so that its three parts together fit a key.
func (k key) option(encoded []byte) raftonce.SubmitOption {
	if k.text == "" {
		return nil
	}
	name := encoded[:1+int(encoded[0])] // a typed command begins with its name, behind the length of that
	parts := append(make([]byte, 0, 128), name...)
	parts = append(binary.AppendUvarint(parts, uint64(len(k.tenant))), k.tenant...)
	sum := sha256.Sum256(append(parts, k.text...))
	return raftonce.WithKey(string(sum[:]))
}

// unknown invites a retry only where that is safe.
func (k key) unknown() *problem {
	if k.text == "" {
		return outcomeUnknown.with("the command may have applied, or may yet; with no %s, a repeat could run it twice", keyHeader)
	}
	return outcomeUnknown.with("the command may have applied, or may yet; repeat the request with the same %s", keyHeader).retried()
}
