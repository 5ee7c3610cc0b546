// Package loopback finds addresses for the members of a cluster.
package loopback

import "net"

// Any asks the system for a port.
const Any = "127.0.0.1:0"

// Addrs returns n addresses that were free a moment ago.
func Addrs(n int) ([]string, error) {
	addrs := make([]string, n)
	for i := range addrs {
		l, err := net.Listen("tcp", Any)
		if err != nil {
			return nil, err
		}
		defer func() { _ = l.Close() }() // held until the end, so that the ports differ
		addrs[i] = l.Addr().String()
	}
	return addrs, nil
}
