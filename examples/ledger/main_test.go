package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/examples/internal/child"
)

func TestMain(m *testing.M) {
	if child.Is() {
		main()
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// await returns the groups of the next line that matches.
func await(t *testing.T, lines *bufio.Scanner, pattern string) []string {
	t.Helper()
	for lines.Scan() {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(lines.Text()); match != nil {
			return match[1:]
		}
	}
	t.Fatalf("no line matches %q: %v", pattern, lines.Err())
	return nil
}

func call(t *testing.T, method, url, key, body string) (a account, replayed bool) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	req.Header.Set("Idempotency-Key", key)
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	must(t, errors.Join(json.NewDecoder(resp.Body).Decode(&a), resp.Body.Close()))
	if resp.StatusCode != http.StatusOK {
		t.Fatalf("%s %s: %s", method, url, resp.Status)
	}
	return a, resp.Header.Get("Idempotent-Replayed") == "true"
}

func TestPrintedLinesWorkAndAKilledNodeComesBack(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	t.Setenv("TMP", tmp)
	ctx, interrupt := context.WithTimeout(t.Context(), 3*patience)
	defer interrupt()
	printed, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := run(ctx, 0, out)
		ended <- errors.Join(err, out.CloseWithError(err))
	}()
	lines := bufio.NewScanner(printed)

	curl := await(t, lines, `curl -i (\S+) -H 'Idempotency-Key: (\w+)' -d '(.*)'$`)
	if a, replayed := call(t, http.MethodPost, curl[0], curl[1], curl[2]); a != (account{"ann", 100}) || replayed {
		t.Fatalf("got %+v; replayed is %t", a, replayed)
	}
	pid, _ := strconv.Atoi(await(t, lines, `kill -9 (\d+)`)[0])
	leader, err := os.FindProcess(pid)
	must(t, err)
	must(t, leader.Kill())
	await(t, lines, `n\d is back`)
	if a, replayed := call(t, http.MethodPost, curl[0], curl[1], curl[2]); a != (account{"ann", 100}) || !replayed {
		t.Fatalf("the repeat got %+v; replayed is %t", a, replayed)
	}

	interrupt()
	must(t, <-ended)
	if files, err := os.ReadDir(tmp); err != nil || len(files) > 0 {
		t.Errorf("left behind: %v, %v", files, err)
	}
}

func TestPortThatIsTakenIsNamed(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, taken.Close()) }()
	if err := run(t.Context(), taken.Addr().(*net.TCPAddr).Port, io.Discard); err == nil || !strings.Contains(err.Error(), taken.Addr().String()) {
		t.Errorf("got the error %v", err)
	}
}

func TestRetryLoopsOfTheReadmeDepositOnceThroughALeaderKill(t *testing.T) {
	readme, err := os.ReadFile("README.md")
	must(t, err)
	for language, l := range map[string]struct {
		interpreter []string
		forever     string
	}{
		"python": {[]string{"python3", "-u", "-c"}, `while True: print(post(%s, "/accounts/ann/deposits", {"amount": 1})["balance"])`},
		"js":     {[]string{"node", "--input-type=module", "-e"}, `for (;;) console.log((await post(%s, "/accounts/ann/deposits", {amount: 1})).balance)`},
	} {
		t.Run(language, func(t *testing.T) {
			if _, err := exec.LookPath(l.interpreter[0]); err != nil {
				t.Skip(err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
			defer cancel()
			c, err := newCluster(0)
			must(t, err)
			defer func() { must(t, c.close()) }()
			leader, err := c.startAll(ctx)
			must(t, err)
			urls := []string{"http://" + c.HTTP[leader]} // so the kill breaks the request, and not only the command
			for _, id := range ids {
				if id != leader {
					urls = append(urls, "http://"+c.HTTP[id])
				}
			}
			servers, _ := json.Marshal(urls)
			loop := regexp.MustCompile("(?s)```" + language + "(.*?)```").FindSubmatch(readme)[1]
			caller := exec.CommandContext(ctx, l.interpreter[0], append(l.interpreter[1:], string(loop)+fmt.Sprintf(l.forever, servers))...)
			caller.Env, caller.Stderr = append(os.Environ(), "no_proxy=*", "NO_COLOR=1"), os.Stderr
			printed, err := caller.StdoutPipe()
			must(t, err)
			must(t, caller.Start())
			defer func() { cancel(); _ = caller.Wait() }()

			// A deposit that ran twice, or was acked and lost, would break the sequence of balances.
			lines := bufio.NewScanner(printed)
			for want, last := int64(1), int64(math.MaxInt64); want <= last; want++ {
				if got := await(t, lines, `(.*)`)[0]; got != fmt.Sprint(want) {
					t.Fatalf("deposit %d left the balance %s", want, got)
				}
				if want == 20 {
					must(t, c.processes[leader].Kill())
					a, _ := call(t, http.MethodGet, urls[1]+"/accounts/ann", "", "")
					last = a.Balance + 2
				}
			}
		})
	}
}

func TestRefusedTransferMovesNothing(t *testing.T) {
	d := clustertest.NewDriver(newService(), time.Now())
	for _, first := range []deposit{{"ann", 10}, {"rich", math.MaxInt64}} {
		cmd, _ := depositCommand.Encode(first)
		_, err := d.Submit(cmd)
		must(t, err)
	}
	for _, bad := range []transfer{{"ann", "bob", 11}, {"ann", "bob", -1}, {"ann", "bob", 0}, {"ann", "", 1}, {"ann", "rich", 1}, {"nobody", "ann", 1}} {
		cmd, _ := transferCommand.Encode(bad)
		if _, err := d.Submit(cmd); err == nil {
			t.Errorf("%+v was taken", bad)
		}
	}
	cmd, _ := transferCommand.Encode(transfer{"ann", "bob", 10})
	if payer, err := transferCommand.Reply(d.Submit(cmd)); err != nil || payer != (account{"ann", 0}) {
		t.Errorf("got %+v and %v", payer, err)
	}
}
