package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
)

var errUsage = errors.New("see -help")

func usageError(problem string) error {
	return fmt.Errorf("%s; %w", problem, errUsage)
}

// parseFlags prints help to standard output if asked, and leaves errors to the caller.
func parseFlags(flags *flag.FlagSet, help string, args []string) error {
	flags.SetOutput(io.Discard)
	err := flags.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(help, "\nFlags:\n")
		flags.SetOutput(os.Stdout)
		flags.PrintDefaults()
		return err
	case err != nil:
		return usageError(err.Error())
	case flags.NArg() > 0:
		return usageError(fmt.Sprintf("unexpected argument %q", flags.Arg(0)))
	}
	return nil
}

// An addrList is a flag with one address for each node.
type addrList []string

func loopbackAddrs(firstPort int) (addrs addrList) {
	for id := range nodeCount {
		addrs = append(addrs, loopbackAddr(firstPort+id))
	}
	return addrs
}

func loopbackAddr(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func (a *addrList) String() string { return strings.Join(*a, ",") }

func (a *addrList) Set(value string) error {
	addrs := strings.Split(value, ",")
	if len(addrs) != nodeCount {
		return fmt.Errorf("want %d addresses with commas between them, got %d", nodeCount, len(addrs))
	}
	for i, addr := range addrs {
		host, port, err := net.SplitHostPort(addr)
		if err != nil || host == "" {
			return fmt.Errorf("%q is not host:port", addr)
		}
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return fmt.Errorf("the port of %q is not a number from 1 to 65535", addr)
		}
		if slices.Contains(addrs[:i], addr) {
			return fmt.Errorf("%q is given twice", addr)
		}
	}
	*a = addrs
	return nil
}
