package web

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/internal/harness"
	"github.com/raftonce/raftonce/typed"
)

const (
	replayed = "Idempotent-Replayed"
	five     = `{"account":"ann","amount":5}`
)

func TestRepeatGetsTheFirstReplyHoweverItIsWritten(t *testing.T) {
	t.Parallel()
	_, client := startBank(t, 1, nil)
	url := serve(t, Command(client, depositCmd))
	post(t, url, `k"1`, `{"account":"ann","amount":5,"notes":{"a":1,"b":2}}`).wantReply(t, `{"balance":5}`).wantHeader(t, replayed, "")
	post(t, url, "k2", five).wantReply(t, `{"balance":10}`).wantHeader(t, replayed, "")
	post(t, url, `"k\"1"`, ` { "notes": {"b":2, "a":1}, "amount": 5, "account": "\u0061nn" }`).
		wantReply(t, `{"balance":5}`).wantHeader(t, replayed, "true")
	post(t, url, "k2", `{"account":"ann","amount":6}`).wantProblem(t, 422, "key-reused", keyHeader).wantHeader(t, replayed, "")
	post(t, url, "k3", five).wantReply(t, `{"balance":15}`)
}

func TestRepeatsThatRaceOnSeveralServersRunOnce(t *testing.T) {
	t.Parallel()
	c, client := startBank(t, 3, nil)
	urls := []string{serve(t, Command(client, depositCmd)), serve(t, Command(c.Dial("other"), depositCmd))}
	answers := make([]answer, 16)
	var callers sync.WaitGroup
	for i := range answers {
		callers.Go(func() { answers[i] = post(t, urls[i%2], "key", five) })
	}
	callers.Wait()
	firsts := 0
	for _, a := range answers {
		if a.wantReply(t, `{"balance":5}`).header.Get(replayed) == "" {
			firsts++
		}
	}
	if firsts != 1 {
		t.Errorf("%d answers say that they are the first", firsts)
	}
}

func TestKeyBelongsToItsCommandAndItsTenant(t *testing.T) {
	t.Parallel()
	_, client := startBank(t, 1, nil)
	tenant := Tenant(func(r *http.Request) string { return r.Header.Get("Tenant") })
	deposits, refunds := serve(t, Command(client, depositCmd, tenant)), serve(t, Command(client, refundCmd, tenant))
	post(t, deposits, "bc", five, "Tenant", "a").wantReply(t, `{"balance":5}`)
	post(t, deposits, "c", five, "Tenant", "ab").wantReply(t, `{"balance":10}`)
	post(t, deposits, "bc", five, "Tenant", "b").wantReply(t, `{"balance":15}`)
	post(t, refunds, "bc", five, "Tenant", "a").wantReply(t, `{"balance":20}`)
	post(t, deposits, "bc", five, "Tenant", "a").wantReply(t, `{"balance":5}`)
	post(t, deposits, "bc", five).wantProblem(t, 403, "no-tenant", "tenant")
}

// A retry may reach a later release, which must give the cluster the same key.
func TestStoredKeyNeverChanges(t *testing.T) {
	t.Parallel()
	_, client := startBank(t, 1, nil)
	var stored []byte
	_, err := fmt.Sscanf("7b02010f7308149c5077266c243386c793c04117ce6f836c1992eb6fd2b2bbfe", "%x", &stored)
	must(t, err)
	_, err = depositCmd.Submit(t.Context(), client, deposit{Account: "ann", Amount: 5}, raftonce.WithKey(string(stored)))
	must(t, err)
	url := serve(t, Command(client, depositCmd, Tenant(func(*http.Request) string { return "acme" })))
	post(t, url, "key", five).wantReply(t, `{"balance":5}`).wantHeader(t, replayed, "true")
}

func TestOptionalKeyRunsARequestWithoutOneEachTime(t *testing.T) {
	t.Parallel()
	_, client := startBank(t, 1, nil)
	url := serve(t, Command(client, depositCmd, OptionalKey()))
	send(t, http.MethodPost, url, five).wantReply(t, `{"balance":5}`)
	send(t, http.MethodPost, url, five).wantReply(t, `{"balance":10}`)
	post(t, url, "key", five).wantReply(t, `{"balance":15}`)
	post(t, url, "key", five).wantReply(t, `{"balance":15}`)
	post(t, url, "", five).wantProblem(t, 400, "bad-key", "empty")
}

func TestBindOverridesTheBodyAndIsPartOfTheRequest(t *testing.T) {
	t.Parallel()
	_, client := startBank(t, 1, nil)
	mux := http.NewServeMux()
	mux.Handle("/{account}", Command(client, depositCmd,
		Bind(func(r *http.Request, d *deposit) error {
			if d.Caller = r.Header.Get("Caller"); d.Caller == "" {
				return &raftonce.ServiceError{Code: http.StatusUnauthorized, Message: "who are you?"}
			}
			return nil
		}),
		Bind(func(r *http.Request, d *deposit) error {
			if d.Account = r.PathValue("account"); d.Account == "closed" {
				return errors.New("that one is closed")
			}
			return nil
		})))
	url := serve(t, mux)
	post(t, url+"/bob", "1", five, "Caller", "eve").wantReply(t, `{"balance":5,"caller":"eve"}`)
	post(t, url+"/ann", "2", "", "Caller", "eve").wantReply(t, `{"balance":0,"caller":"eve"}`)
	post(t, url+"/ann", "1", five, "Caller", "eve").wantProblem(t, 422, "key-reused", "")
	post(t, url+"/bob", "1", five, "Caller", "mallory").wantProblem(t, 422, "key-reused", "")
	post(t, url+"/bob", "3", five).wantProblem(t, 401, "bad-request", "who are you?")
	post(t, url+"/closed", "3", five, "Caller", "eve").wantProblem(t, 400, "bad-request", "that one is closed")
}

func TestOptionThatCannotWorkPanicsAtOnce(t *testing.T) {
	t.Parallel()
	for want, misuse := range map[string]func(){
		"*string":     func() { Command(nil, depositCmd, Bind(func(*http.Request, *string) error { return nil })) },
		"Timeout(0s)": func() { Timeout(0) },
		"MaxBody(-1)": func() { MaxBody(-1) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("the panic is %s; want %s in it", got, want)
				}
			}()
			misuse()
		}()
	}
}

func TestServiceErrorGivesItsCodeAndIsReplayed(t *testing.T) {
	t.Parallel()
	_, client := startBank(t, 1, nil)
	url := serve(t, Command(client, depositCmd))
	for code, status := range map[int]int{-1: 422, 200: 422, 399: 422, 400: 400, 409: 409, 503: 503, 599: 599, 600: 422} {
		for _, repeat := range []string{"", "true"} {
			a := post(t, url, fmt.Sprint(code), fmt.Sprintf(`{"fail":%d}`, code)).wantProblem(t, status, "service-error", "<b>no</b>")
			a.wantHeader(t, replayed, repeat).wantHeader(t, "Retry-After", "").wantHeader(t, "X-Content-Type-Options", "nosniff")
			if !strings.Contains(a.body, fmt.Sprintf(`"code":%d`, code)) {
				t.Errorf("the code %d is not in %s", code, a.body)
			}
		}
	}
}

func TestRefusalsOfTheClusterHaveTheirOwnTypes(t *testing.T) {
	t.Parallel()
	_, client := startBank(t, 1, func(cfg *raftonce.Config) {
		cfg.Limits.MaxMessageBytes, cfg.Limits.MaxKeys = 1024, 3
		cfg.Check = func(cmd []byte) error {
			if bytes.Contains(cmd, []byte("mallory")) {
				return errors.New("not her")
			}
			return nil
		}
	})
	url := serve(t, Command(client, depositCmd))
	post(t, url, "1", `{"account":"mallory"}`).wantProblem(t, 422, "rejected", "not her; that holds for this attempt")
	post(t, url, "1", `{"account":"`+strings.Repeat("a", 1024)+`"}`).wantProblem(t, 413, "too-large", "1024")
	post(t, serve(t, Command(client, typed.NewCommand[struct{}, int]("later"))), "1", "").wantProblem(t, 422, "unknown-command", "later").wantHeader(t, "Retry-After", "1")
	post(t, serve(t, Command(client, nanCmd)), "1", "").wantProblem(t, 500, "bad-reply", "was carried out").wantHeader(t, "Retry-After", "")
	post(t, url, "0", `{"account":"ann","amount":1,"pad":1024}`).wantProblem(t, 500, "bad-reply", "was carried out")
	post(t, url, "1", five).wantReply(t, `{"balance":6}`)
	post(t, url, "2", five).wantProblem(t, 503, "too-many-keys", "room").wantHeader(t, "Retry-After", "1")
}

func TestWithNoClusterARequestIsNotApplied(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Nodes: 1, Service: newBank})
	c.Kill("n1")
	client, err := raftonce.NewClient(c.ClientConfig("web"))
	must(t, err)
	defer func() { must(t, client.Close()) }()
	brief := Timeout(20 * time.Millisecond)
	post(t, serve(t, Command(client, depositCmd, brief)), "key", five).wantProblem(t, 503, "not-applied", "try again").wantHeader(t, "Retry-After", "1")
	post(t, serve(t, Query(client, balanceOf, brief)), "", `"ann"`).wantProblem(t, 503, "not-applied", "try again")

	c.Restart("n1")
	post(t, serve(t, Command(client, depositCmd, Timeout(harness.Patience))), "key", five).wantReply(t, `{"balance":5}`).wantHeader(t, replayed, "")
}

// holdAcks keeps acks from clients until release is called. held yields once for each of the first few.
func holdAcks(c *clustertest.Cluster) (held <-chan struct{}, release func()) {
	seen, until := make(chan struct{}, 16), make(chan struct{})
	remove := c.OnFrame(func(f clustertest.Frame) clustertest.Fate {
		if f.Kind != "Acks" {
			return clustertest.Fate{}
		}
		select {
		case seen <- struct{}{}:
		default:
		}
		return clustertest.Fate{Until: until}
	})
	return seen, func() { remove(); close(until) }
}

func TestLateAckIsAnUnknownOutcomeThatOnlyAKeyMakesSafeToRetry(t *testing.T) {
	t.Parallel()
	c, client := startBank(t, 1, nil)
	patient, hasty := serve(t, Command(client, depositCmd)), serve(t, Command(client, depositCmd, OptionalKey(), Timeout(time.Second)))
	post(t, patient, "1", five).wantReply(t, `{"balance":5}`)
	_, release := holdAcks(c)
	post(t, hasty, "2", five).wantProblem(t, 504, "outcome-unknown", "the same Idempotency-Key").wantHeader(t, "Retry-After", "1")
	send(t, http.MethodPost, hasty, five).wantProblem(t, 504, "outcome-unknown", "twice").wantHeader(t, "Retry-After", "")
	release()
	post(t, patient, "2", five).wantReply(t, `{"balance":10}`).wantHeader(t, replayed, "true")
}

func TestCallerThatHangsUpRetriesWithItsKeyOnTheNextLeader(t *testing.T) {
	t.Parallel()
	c, client := startBank(t, 3, nil)
	url := serve(t, Command(client, depositCmd, Timeout(harness.Patience)))
	post(t, url, "1", five).wantReply(t, `{"balance":5}`)
	held, release := holdAcks(c)
	ctx, hangUp := context.WithCancel(t.Context())
	go func() { <-held; hangUp() }()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(five))
	must(t, err)
	req.Header.Set(keyHeader, "2")
	if resp, err := http.DefaultClient.Do(req); err == nil {
		t.Fatal("it got", resp.Status, resp.Body.Close())
	}
	c.Kill(c.Leader())
	release()
	post(t, url, "2", five).wantReply(t, `{"balance":10}`).wantHeader(t, replayed, "true")
	post(t, url, "3", five).wantReply(t, `{"balance":15}`)
}

func TestQueryNeedsNoKeyAndTakesGetOnlyWithBind(t *testing.T) {
	t.Parallel()
	_, client := startBank(t, 1, nil)
	post(t, serve(t, Command(client, depositCmd)), "1", five).wantReply(t, `{"balance":5}`)
	url := serve(t, Query(client, balanceOf))
	send(t, http.MethodPost, url, `"ann"`).wantReply(t, "5").wantHeader(t, "Cache-Control", "no-store")
	send(t, http.MethodPost, url, `"bob"`).wantProblem(t, 404, "service-error", "no such account")
	send(t, http.MethodPost, url, `7`).wantProblem(t, 400, "bad-body", "string")
	send(t, http.MethodGet, url, "").wantProblem(t, 405, "wrong-method", "GET").wantHeader(t, "Allow", "POST")
	url = serve(t, Query(client, balanceOf, Bind(func(r *http.Request, account *string) error {
		*account = r.URL.Query().Get("account")
		return nil
	})))
	send(t, http.MethodGet, url+"?account=ann", "").wantReply(t, "5")
}

func TestQueryOfAServiceWithNoneInvitesNoRetry(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, clustertest.Config{Nodes: 1, Service: func(string) raftonce.Service { return typed.NewService(new(bank)) }})
	send(t, http.MethodPost, serve(t, Query(c.Dial("web"), balanceOf)), `"ann"`).wantProblem(t, 422, "unknown-command", "quer").wantHeader(t, "Retry-After", "")
}
