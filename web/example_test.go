package web_test

import (
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/typed"
	"github.com/raftonce/raftonce/web"
)

type Counter struct{ Total int }

var Add = typed.NewCommand[int, int]("add")

func (c *Counter) add(_ *raftonce.Context, n int) (int, error) {
	c.Total += n
	return c.Total, nil
}

// A request that is repeated with its key runs once.
func Example() {
	dir, err := os.MkdirTemp("", "counter")
	must(err)
	defer func() { must(os.RemoveAll(dir)) }()
	defer slog.SetLogLoggerLevel(slog.SetLogLoggerLevel(slog.LevelError))
	service := typed.NewService(new(Counter), typed.On(Add, (*Counter).add))
	node, err := raftonce.Start(raftonce.Config{ID: "n1", Addr: "127.0.0.1:0", Dir: dir, Service: service})
	must(err)
	defer func() { must(node.Close()) }()
	client, err := raftonce.NewClient(raftonce.ClientConfig{Addrs: []string{node.Addr()}})
	must(err)
	defer func() { must(client.Close()) }()

	mux := http.NewServeMux()
	mux.Handle("POST /add", web.Command(client, Add))
	mux.Handle("/status/", web.Status(node))

	for _, key := range []string{"first", "first", "second"} {
		req, resp := httptest.NewRequest(http.MethodPost, "/add", strings.NewReader("5")), httptest.NewRecorder()
		req.Header.Set("Idempotency-Key", key)
		mux.ServeHTTP(resp, req)
		fmt.Printf("%d replayed=%q %s", resp.Code, resp.Header().Get("Idempotent-Replayed"), resp.Body)
	}
	// Output:
	// 200 replayed="" 5
	// 200 replayed="true" 5
	// 200 replayed="" 10
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
