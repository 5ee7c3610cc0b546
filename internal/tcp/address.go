package tcp

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode"
)

// Addresses are read as people type them. A host stays a name, to be resolved at each dial.

const maxAddress = 300

// ListenAddress returns the usual form of an address to listen on, where the host may
// be missing and the port may be 0.
func ListenAddress(typed string) (string, error) {
	host, port, err := splitAddress(typed)
	if err != nil {
		return "", fmt.Errorf("address %q: %w", typed, err)
	}
	return net.JoinHostPort(host, strconv.Itoa(port)), nil
}

// DialAddress returns the usual form of an address to connect to.
func DialAddress(typed string) (string, error) {
	host, port, err := splitAddress(typed)
	if ip, _ := netip.ParseAddr(host); err == nil && (host == "" || ip.IsUnspecified()) {
		err = errors.New("it names no host that others could connect to")
	}
	if err == nil && port == 0 {
		err = errors.New("nobody can connect to port 0")
	}
	if err != nil {
		return "", fmt.Errorf("address %q: %w", typed, err)
	}
	return net.JoinHostPort(host, strconv.Itoa(port)), nil
}

// DialAddresses returns the addresses to connect to. Each item may itself be a list with
// commas; empty ones are skipped. With no host, an address means this machine,
// as it does to net.Dial.
func DialAddresses(typed []string) (addrs []string, err error) {
	for item := range strings.SplitSeq(strings.Join(typed, ","), ",") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		if host, port, err := splitAddress(item); err == nil && host == "" {
			item = "localhost:" + strconv.Itoa(port)
		}
		if item, err = DialAddress(item); err != nil {
			return nil, err
		}
		addrs = append(addrs, item)
	}
	return addrs, nil
}

// IsLoopback reports whether the result of ListenAddress or DialAddress is on this machine only.
func IsLoopback(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
}

func splitAddress(typed string) (host string, port int, err error) {
	addr := strings.TrimFunc(typed, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	switch {
	case len(addr) > maxAddress:
		return "", 0, fmt.Errorf("it is over %d bytes long", maxAddress)
	case strings.Contains(addr, "://"):
		return "", 0, errors.New("write host:port, with no scheme")
	case strings.Contains(addr, ","):
		return "", 0, errors.New("write one host:port, not a list")
	case strings.Count(addr, ":") > 1 && !strings.HasPrefix(addr, "["):
		return "", 0, errors.New("put an IPv6 host in brackets, as in [::1]:7000")
	}
	host, digits, err := net.SplitHostPort(addr)
	if err != nil {
		return "", 0, errors.New("write host:port, as in 127.0.0.1:7000")
	}
	number, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 16)
	if err != nil {
		return "", 0, errors.New("the port must be a number up to 65535")
	}
	host = strings.TrimSpace(host)
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.String(), int(number), nil
	}
	if i := strings.IndexFunc(host, notInName); i >= 0 {
		return "", 0, fmt.Errorf("a host name cannot contain %q", []rune(host[i:])[0])
	}
	return strings.ToLower(host), int(number), nil
}

func notInName(r rune) bool {
	return r > unicode.MaxASCII || (!unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(".-_", r))
}
