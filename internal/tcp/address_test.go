package tcp

import (
	"slices"
	"strings"
	"testing"
)

func TestAddressIsPutInItsUsualForm(t *testing.T) {
	for typed, want := range map[string]string{
		"127.0.0.1:7000":          "127.0.0.1:7000",
		" Node-1.Example:07000, ": "node-1.example:7000",
		"raft_0 : 7000":           "raft_0:7000",
		"[0:0:0:0:0:0:0:1]:65535": "[::1]:65535",
	} {
		for name, read := range map[string]func(string) (string, error){"ListenAddress": ListenAddress, "DialAddress": DialAddress} {
			if got, err := read(typed); err != nil || got != want {
				t.Errorf("%s(%q) = %q, %v; want %q", name, typed, got, err, want)
			}
		}
	}
}

func TestWrongAddressIsRefusedWithTheWayOut(t *testing.T) {
	for typed, hint := range map[string]string{
		"":                              "host:port",
		"node":                          "host:port",
		"tcp://node:7000":               "no scheme",
		"a:1,b:2":                       "not a list",
		"::1:7000":                      "brackets",
		"node:http":                     "number",
		"node:65536":                    "65535",
		"node:-1":                       "number",
		"nöde:7000":                     "'ö'",
		"no de:7000":                    "' '",
		strings.Repeat("a", 300) + ":1": "bytes long",
	} {
		if _, err := ListenAddress(typed); err == nil || !strings.Contains(err.Error(), hint) {
			t.Errorf("ListenAddress(%q) gave %v; want a mention of %q", typed, err, hint)
		}
	}
}

func TestWildcardCanBeListenedOnButNotDialled(t *testing.T) {
	for _, typed := range []string{":7000", "0.0.0.0:7000", "[::]:7000", "127.0.0.1:0"} {
		if got, err := ListenAddress(typed); err != nil || got != typed {
			t.Errorf("ListenAddress(%q) = %q, %v", typed, got, err)
		}
		if got, err := DialAddress(typed); err == nil {
			t.Errorf("DialAddress(%q) = %q; want an error", typed, got)
		}
	}
}

func TestListSplitsAtCommasAndFillsInThisMachine(t *testing.T) {
	got, err := DialAddresses([]string{"a:1, B:2,", "", ":3"})
	if want := []string{"a:1", "b:2", "localhost:3"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if _, err := DialAddresses([]string{"a:1,oops"}); err == nil || !strings.Contains(err.Error(), `"oops"`) {
		t.Errorf("got the error %v; want it to name the wrong item", err)
	}
}

func TestOnlyThisMachineCountsAsLoopback(t *testing.T) {
	for addr, want := range map[string]bool{
		"localhost:1": true, "127.0.0.2:1": true, "[::1]:1": true,
		":1": false, "0.0.0.0:1": false, "192.0.2.1:1": false, "localhost.example:1": false,
	} {
		if got := IsLoopback(addr); got != want {
			t.Errorf("IsLoopback(%q) = %v", addr, got)
		}
	}
}
