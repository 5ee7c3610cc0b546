package main

import (
	"net/http"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/web"
)

// api is the same on every node, because the client finds the leader.
func api(node *raftonce.Node, client *raftonce.Client) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /transfers", web.Command(client, transferCommand))
	mux.Handle("POST /accounts/{name}/deposits", web.Command(client, depositCommand,
		web.Bind(func(r *http.Request, d *deposit) error {
			d.Account = r.PathValue("name")
			return nil
		})))
	mux.Handle("GET /accounts/{name}", web.Query(client, accountQuery,
		web.Bind(func(r *http.Request, name *string) error {
			*name = r.PathValue("name")
			return nil
		})))
	mux.Handle("/status/", web.Status(node))
	return mux
}
