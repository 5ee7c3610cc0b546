package web

import (
	"context"
	"net/http"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/typed"
)

// Command returns the handler that submits a request's body as cmd, by POST, PUT, PATCH or DELETE.
// Take c from [raftonce.NewClient], which outlives any fault of the cluster.
//
// A repeat of a request with its key gets the first result, and the header Idempotent-Replayed: true. The statuses are:
//
//	200       it has applied, and the body is the reply
//	400, 413  the key or the body is bad, or too large; nothing was submitted
//	422       the key was used with another request, or Config.Check has refused the command
//	400-599   the Code of the service's error; 422 if that is anything else
//	500       it has applied, but its reply cannot be sent
//	503       this attempt has not applied, and will not; repeat it with the same key
//	504       it may have applied, or may yet; repeat it with the same key
func Command[C, R any](c *raftonce.Client, cmd typed.Command[C, R], opts ...Option) http.Handler {
	e := newEndpoint[C](cmd.Encode, opts)
	e.methods = []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	return handler(func(w http.ResponseWriter, r *http.Request) *problem {
		if p := allow(w, r, e.methods); p != nil {
			return p
		}
		key, p := e.keyOf(r)
		if p != nil {
			return p
		}
		encoded, p := e.read(w, r)
		if p != nil {
			return p
		}
		ctx, cancel := context.WithTimeout(r.Context(), e.timeout)
		defer cancel()
		pending, err := c.SubmitAsync(ctx, encoded, key.option(encoded))
		if err != nil {
			return problemOf(err)
		}
		reply, err := pending.Wait(ctx)
		if p = problemOf(err); p != nil && p.Type == outcomeUnknown.uri() {
			return key.unknown()
		}
		if pending.Replayed() {
			w.Header().Set("Idempotent-Replayed", "true")
		} else if key.text != "" && p != nil && p.Type == unknownCommand.uri() {
			p.retried() // its key may still be free, and then an earlier attempt could run after the service's upgrade
		}
		if p != nil {
			return p
		}
		result, err := cmd.Reply(reply, nil)
		return respond(w, result, err)
	})
}

// Query returns the handler that asks a request's body as query, by POST. With [Bind] it takes GET too.
// It needs no key. The answer is linearizable, and the statuses are those of [Command], but for 504.
func Query[Q, R any](c *raftonce.Client, query typed.Query[Q, R], opts ...Option) http.Handler {
	e := newEndpoint[Q](query.Encode, opts)
	if e.methods = []string{http.MethodPost}; e.bind != nil {
		e.methods = []string{http.MethodGet, http.MethodHead, http.MethodPost}
	}
	return handler(func(w http.ResponseWriter, r *http.Request) *problem {
		if p := allow(w, r, e.methods); p != nil {
			return p
		}
		encoded, p := e.read(w, r)
		if p != nil {
			return p
		}
		ctx, cancel := context.WithTimeout(r.Context(), e.timeout)
		defer cancel()
		answer, err := c.Query(ctx, encoded)
		if err != nil {
			return problemOf(err)
		}
		result, err := query.Reply(answer, nil)
		return respond(w, result, err)
	})
}
