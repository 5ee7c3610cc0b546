package web

import (
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/typed"
)

type bank struct{ Balances map[string]int64 }

type deposit struct {
	Account string         `json:"account"`
	Amount  int64          `json:"amount"`
	Notes   map[string]int `json:"notes"`
	Pad     int            `json:"pad"`  // bytes to add to the reply
	Fail    int            `json:"fail"` // the Code of the error to answer with
	Caller  string         `json:"-"`
}

type receipt struct {
	Balance int64  `json:"balance"`
	Caller  string `json:"caller,omitempty"`
}

var (
	depositCmd = typed.NewCommand[deposit, receipt]("deposit")
	refundCmd  = typed.NewCommand[deposit, receipt]("refund")
	nanCmd     = typed.NewCommand[struct{}, float64]("nan")
	balanceOf  = typed.NewQuery[string, int64]("balance")
)

func newBank(string) raftonce.Service {
	add := func(b *bank, _ *raftonce.Context, d deposit) (receipt, error) {
		if d.Fail != 0 {
			return receipt{}, &raftonce.ServiceError{Code: d.Fail, Message: "<b>no</b>"}
		}
		b.Balances[d.Account] += d.Amount
		return receipt{b.Balances[d.Account], d.Caller + strings.Repeat(" ", d.Pad)}, nil
	}
	return typed.NewService(&bank{Balances: map[string]int64{}},
		typed.On(depositCmd, add), typed.On(refundCmd, add),
		typed.On(nanCmd, func(*bank, *raftonce.Context, struct{}) (float64, error) { return math.NaN(), nil }),
		typed.OnQuery(balanceOf, func(b *bank, _ *raftonce.QueryContext, account string) (int64, error) {
			if balance, ok := b.Balances[account]; ok {
				return balance, nil
			}
			return 0, &raftonce.ServiceError{Code: http.StatusNotFound, Message: "no such account"}
		}))
}

func startBank(t *testing.T, nodes int, configure func(*raftonce.Config)) (*clustertest.Cluster, *raftonce.Client) {
	t.Helper()
	c := clustertest.Start(t, clustertest.Config{Nodes: nodes, Service: newBank, Configure: configure})
	client, err := raftonce.NewClient(c.ClientConfig("web"))
	must(t, err)
	t.Cleanup(func() { must(t, client.Close()) })
	return c, client
}

// serve returns the URL of h on loopback.
func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

type answer struct {
	status int
	header http.Header
	body   string
}

// send takes headers as names and values in turn.
func send(t *testing.T, method, url, body string, headers ...string) answer {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	got, err := io.ReadAll(resp.Body)
	must(t, errors.Join(err, resp.Body.Close()))
	return answer{resp.StatusCode, resp.Header, strings.TrimSpace(string(got))}
}

func post(t *testing.T, url, key, body string, headers ...string) answer {
	t.Helper()
	return send(t, http.MethodPost, url, body, append(headers, keyHeader, key)...)
}

func (a answer) wantReply(t *testing.T, body string) answer {
	t.Helper()
	if a.status != http.StatusOK || a.body != body || a.header.Get("Content-Type") != "application/json" {
		t.Fatalf("got %+v; want the reply %s", a, body)
	}
	return a
}

func (a answer) wantProblem(t *testing.T, status int, name, detail string) answer {
	t.Helper()
	var p problem
	err := json.Unmarshal([]byte(a.body), &p)
	if err != nil || a.status != status || p.Status != status || p.Type != "urn:raftonce:"+name || p.Title == "" ||
		!strings.Contains(p.Detail, detail) || a.header.Get("Content-Type") != "application/problem+json" {
		t.Fatalf("got %+v; want %d, %s and %q", a, status, name, detail)
	}
	return a
}

func (a answer) wantHeader(t *testing.T, name, value string) answer {
	t.Helper()
	if got := a.header.Get(name); got != value {
		t.Fatalf("%s is %q in %+v; want %q", name, got, a, value)
	}
	return a
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
