// Package web puts a service on HTTP, for callers in any language, and a cluster on a page, for whoever is on call.
//
// [Command] and [Query] take and return JSON, as encoding/json maps it to their types. A command runs once for
// each Idempotency-Key header, so a caller repeats a request for as long as it gets no answer, or one with Retry-After.
// Errors are application/problem+json (RFC 9457), with a type for each cause.
//
// The handlers do no routing and no authentication: keep your own mux and middleware.
package web
