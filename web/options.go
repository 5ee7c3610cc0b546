package web

import (
	"fmt"
	"net/http"
	"time"
)

const (
	defaultTimeout = 10 * time.Second
	defaultMaxBody = 1 << 20
)

// Option changes a [Command] or a [Query].
type Option func(*settings)

type settings struct {
	tenant      func(*http.Request) string
	optionalKey bool
	timeout     time.Duration
	maxBody     int64
	// binder is what Bind was given. An Option cannot carry its type, so newEndpoint checks that.
	binder any
}

// Tenant gives each tenant keys of its own. Without it, whoever repeats another's key and request gets
// that one's reply. A request for which of returns "" gets 403. A query has no key, and ignores this.
//
// The service does not learn the tenant by this: use [Bind] for that.
func Tenant(of func(*http.Request) string) Option { return func(s *settings) { s.tenant = of } }

// OptionalKey lets a request come with no key. It then runs at most once, but a repeat runs again.
func OptionalKey() Option { return func(s *settings) { s.optionalKey = true } }

// Bind completes a command or a query from its request, as with a path's values or the caller's identity. It runs
// after the body is decoded, so what it sets cannot be forged, and the body may be empty. A repeat of a request
// must give the same command: add no time or random number.
//
// An error gives 400 with its text, or the Code of a *raftonce.ServiceError. If T is not the type of the
// command or query, [Command] or [Query] panics.
func Bind[T any](bind func(r *http.Request, into *T) error) Option {
	return func(s *settings) { s.binder = bind }
}

// Timeout bounds a request's wait for the cluster. The default is 10 seconds. It panics unless d is above 0.
func Timeout(d time.Duration) Option {
	mustBePositive("Timeout", d)
	return func(s *settings) { s.timeout = d }
}

// MaxBody bounds a request's body. The default is 1 MiB. It panics unless bytes is above 0.
func MaxBody(bytes int64) Option {
	mustBePositive("MaxBody", bytes)
	return func(s *settings) { s.maxBody = bytes }
}

func mustBePositive[N ~int64](option string, n N) {
	if n <= 0 {
		panic(fmt.Sprintf("web: %s(%v) is not above 0", option, n))
	}
}
