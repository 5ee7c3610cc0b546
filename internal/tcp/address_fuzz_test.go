package tcp

import (
	"net"
	"testing"
)

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{" Node-1.Example:07000, ", "[::FFFF:127.0.0.1]:1", "[fe80::1%eth0]:7000", ":0", "a:1, b:2", "tcp://a:1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		settled := func(read func(string) (string, error), usual string) {
			_, _, unsplit := net.SplitHostPort(usual)
			if again, err := read(usual); err != nil || unsplit != nil || again != usual {
				t.Fatalf("%q is read as %q, and that as %q, with the errors %v and %v", typed, usual, again, err, unsplit)
			}
		}
		for _, read := range []func(string) (string, error){ListenAddress, DialAddress} {
			if usual, err := read(typed); err == nil {
				settled(read, usual)
			}
		}
		addrs, _ := DialAddresses([]string{typed})
		for _, usual := range addrs {
			settled(DialAddress, usual)
		}
	})
}
