package child

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
)

// FreeAddrs picks loopback ports below those that the system hands out by itself,
// so that no passing socket takes the port of a child while it is down.
func FreeAddrs(n int) (addrs []string, err error) {
	const lowest, highest, tries = 10000, 32767, 1000
	for range tries {
		addr := "127.0.0.1:" + strconv.Itoa(lowest+rand.IntN(highest-lowest+1))
		var l net.Listener
		if l, err = net.Listen("tcp", addr); err != nil {
			continue
		}
		if err = l.Close(); err == nil && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
		if len(addrs) == n {
			return addrs, nil
		}
	}
	return nil, errors.Join(fmt.Errorf("found only %d of %d free loopback ports", len(addrs), n), err)
}
