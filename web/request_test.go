package web

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/raftonce/raftonce"
)

func TestBadRequestNamesItsCauseAndNeverReachesTheLeader(t *testing.T) {
	t.Parallel()
	var reached atomic.Int64
	_, client := startBank(t, 1, func(cfg *raftonce.Config) {
		cfg.Check = func([]byte) error { reached.Add(1); return nil }
	})
	url := serve(t, Command(client, depositCmd, MaxBody(100)))
	for body, detail := range map[string]string{
		"":                               "empty",
		"null":                           "null",
		"amount=5":                       "not JSON",
		`{"amount":5`:                    "ends too soon",
		`{"amount":5}}`:                  "goes on after",
		five + five:                      "goes on after",
		`[]`:                             "takes an object",
		`{"amonut":5}`:                   `unknown field "amonut"`,
		`{"Caller":"root"}`:              `unknown field "Caller"`,
		`{"amount":"5"}`:                 `the field "amount" takes a value of type int64, and got a JSON string`,
		`{"amount":1.5}`:                 `"amount"`,
		`{"amount":9223372036854775808}`: `"amount"`,
		"{\"account\":\"\xff\"}":         "UTF-8",
	} {
		post(t, url, "key", body).wantProblem(t, 400, "bad-body", detail).wantHeader(t, "Retry-After", "")
	}
	for key, detail := range map[string]string{
		"": "empty", `""`: "empty", `"open`: "quote", `"a"b`: "quote", `"a\b"`: "quote", `"a\`: "quote",
		strings.Repeat("k", 257): "257 bytes, and may have 256",
	} {
		post(t, url, key, five).wantProblem(t, 400, "bad-key", detail)
	}
	post(t, url, "one", five, keyHeader, "another").wantProblem(t, 400, "bad-key", "2 Idempotency-Key headers")
	send(t, http.MethodPost, url, five).wantProblem(t, 400, "missing-key", keyHeader)
	send(t, http.MethodGet, url, five, keyHeader, "key").wantProblem(t, 405, "wrong-method", "GET").wantHeader(t, "Allow", "POST, PUT, PATCH, DELETE")
	full := five + strings.Repeat(" ", 100-len(five))
	post(t, url, "key", full+" ").wantProblem(t, 413, "too-large", "100 bytes")

	post(t, url, strings.Repeat("k", 256), full).wantReply(t, `{"balance":5}`)
	if n := reached.Load(); n != 1 {
		t.Errorf("%d commands reached the leader; want the one that is sound", n)
	}
}
