package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/raftonce/raftonce"
)

// A cause is a kind of problem. Callers match on its name, so that is kept for good.
type cause struct {
	status      int
	name, title string
}

var (
	missingKey     = cause{http.StatusBadRequest, "missing-key", "The idempotency key is missing"}
	badKey         = cause{http.StatusBadRequest, "bad-key", "The idempotency key is not valid"}
	badBody        = cause{http.StatusBadRequest, "bad-body", "The body is not valid"}
	badRequest     = cause{http.StatusBadRequest, "bad-request", "The request was refused"}
	noTenant       = cause{http.StatusForbidden, "no-tenant", "The request has no tenant"}
	notFound       = cause{http.StatusNotFound, "not-found", "There is no such page"}
	wrongMethod    = cause{http.StatusMethodNotAllowed, "wrong-method", "The method is not allowed"}
	tooLarge       = cause{http.StatusRequestEntityTooLarge, "too-large", "The request is too large"}
	keyReused      = cause{http.StatusUnprocessableEntity, "key-reused", "The key was used with another request"}
	rejected       = cause{http.StatusUnprocessableEntity, "rejected", "The command was rejected"}
	serviceError   = cause{http.StatusUnprocessableEntity, "service-error", "The service answered with an error"}
	unknownCommand = cause{http.StatusUnprocessableEntity, "unknown-command", "The service does not know the request"}
	badReply       = cause{http.StatusInternalServerError, "bad-reply", "The reply cannot be sent"}
	notApplied     = cause{http.StatusServiceUnavailable, "not-applied", "The request was not carried out"}
	keysFull       = cause{http.StatusServiceUnavailable, "too-many-keys", "No more keys can be kept"}
	notReady       = cause{http.StatusServiceUnavailable, "not-ready", "The node is not ready"}
	outcomeUnknown = cause{http.StatusGatewayTimeout, "outcome-unknown", "The outcome is unknown"}
)

func (c cause) uri() string { return "urn:raftonce:" + c.name }

func (c cause) with(format string, args ...any) *problem {
	return &problem{Type: c.uri(), Title: c.title, Status: c.status, Detail: fmt.Sprintf(format, args...)}
}

// A problem is an error's body, by RFC 9457.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Code   int    `json:"code,omitempty"` // the service's

	retry bool
}

func (p *problem) retried() *problem {
	p.retry = true
	return p
}

func (p *problem) takeCode(own *raftonce.ServiceError) *problem {
	if p.Code = own.Code; own.Code >= 400 && own.Code <= 599 {
		p.Status = own.Code
	}
	return p
}

// problemOf returns nil for nil. It leaves out the text of a fault, which may have the cluster's addresses.
func problemOf(err error) *problem {
	var own *raftonce.ServiceError
	switch {
	case err == nil:
		return nil
	case errors.As(err, &own) && errors.Is(err, raftonce.ErrUnknownCommand):
		return unknownCommand.with("%s", own.Message)
	case own != nil && (errors.Is(err, raftonce.ErrTooLarge) || errors.Is(err, raftonce.ErrUnstorable)):
		return badReply.with("the request was carried out, but: %s", own.Message)
	case own != nil:
		return serviceError.with("%s", own.Message).takeCode(own)
	case !errors.Is(err, raftonce.ErrNotApplied):
		return outcomeUnknown.with("the command may have applied, or may yet")
	case errors.Is(err, raftonce.ErrKeyReused):
		return keyReused.with("this %s was first sent with another request; use a new key for each command", keyHeader)
	case errors.Is(err, raftonce.ErrTooLarge):
		return tooLarge.with("%v", err)
	case errors.Is(err, raftonce.ErrRejected):
		return rejected.with("%v; that holds for this attempt, and not for an earlier one with its key", err)
	case errors.Is(err, raftonce.ErrNoQuerier):
		return unknownCommand.with("%v", raftonce.ErrNoQuerier)
	case errors.Is(err, raftonce.ErrTooManyKeys):
		return keysFull.with("the cluster has no room for a new key until older ones expire").retried()
	}
	return notApplied.with("the cluster cannot be reached, or is busy; try again").retried()
}

// handler answers a request itself, or returns the problem to answer with.
type handler func(http.ResponseWriter, *http.Request) *problem

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p := h(w, r)
	if p == nil {
		return
	}
	if p.retry {
		w.Header().Set("Retry-After", "1")
	}
	body, _ := json.Marshal(p) // it has only text and numbers
	write(w, p.Status, "application/problem+json", append(body, '\n'))
}

// respond sends a reply, unless err says that it did not decode.
func respond[R any](w http.ResponseWriter, reply R, err error) *problem {
	var body []byte
	if err == nil {
		body, err = json.Marshal(&reply)
	}
	if err != nil {
		return badReply.with("the request was carried out, but: %v", err)
	}
	write(w, http.StatusOK, "application/json", append(body, '\n'))
	return nil
}

func write(w http.ResponseWriter, status int, contentType string, body []byte) {
	header := w.Header()
	header["Content-Type"], header["X-Content-Type-Options"], header["Cache-Control"] = []string{contentType}, []string{"nosniff"}, []string{"no-store"}
	w.WriteHeader(status)
	_, _ = w.Write(body) // it fails only if the caller has gone
}
