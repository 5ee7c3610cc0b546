// Command program is the node and the client of the release tests. It is compiled
// against both the current code and the released commit, so it may use only the API
// that was released. It runs until its standard input closes.
//
//	program node ID DIR PEERS   PEERS is Config.Peers in JSON
//	program client NAME ADDRS
package main

import (
	"errors"
	"fmt"
	"os"
)

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 4 && args[0] == "node":
		err = runNode(args[1], args[2], args[3])
	case len(args) == 3 && args[0] == "client":
		err = runClient(args[1], args[2])
	default:
		err = errors.New("usage: program node ID DIR PEERS, or program client NAME ADDRS")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
