package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/tcp"
)

// tool is one run of the program.
type tool struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	flags          *flag.FlagSet
	client         *admin.Client
	reported       time.Time // when progress was last shown

	addr                    string
	ca, cert, key, hostname string
	timeout                 time.Duration
	json, yes               bool
	limit                   int
	lane                    string
	dir, id, advertise      string
	from, to                uint64
}

func (t *tool) defineFlags() {
	f := flag.NewFlagSet("raftonce", flag.ContinueOnError)
	f.SetOutput(io.Discard)
	f.StringVar(&t.addr, "addr", os.Getenv("RAFTONCE_ADDR"), "any members, as `host:port,...` (or RAFTONCE_ADDR)")
	f.StringVar(&t.ca, "tls-ca", os.Getenv("RAFTONCE_TLS_CA"), "PEM `file` of the nodes' authority (or RAFTONCE_TLS_CA)")
	f.StringVar(&t.cert, "tls-cert", os.Getenv("RAFTONCE_TLS_CERT"), "PEM `file` of your certificate (or RAFTONCE_TLS_CERT)")
	f.StringVar(&t.key, "tls-key", os.Getenv("RAFTONCE_TLS_KEY"), "PEM `file` of its key (or RAFTONCE_TLS_KEY)")
	f.StringVar(&t.hostname, "tls-server-name", "", "the `name` in the nodes' certificates, if not the host dialled")
	f.DurationVar(&t.timeout, "timeout", 0, "give up after this `duration`")
	f.BoolVar(&t.json, "json", false, "print JSON")
	f.BoolVar(&t.yes, "yes", false, "do not ask before losing data")
	f.IntVar(&t.limit, "limit", 1000, "list at most `n` (default 1000)")
	f.StringVar(&t.lane, "lane", "", "the lane's `name`")
	f.StringVar(&t.dir, "dir", "", "the node's data `directory` (required)")
	f.StringVar(&t.id, "id", "", "the node's `ID` (required)")
	f.StringVar(&t.advertise, "advertise", "", "the `host:port` at which others reach the node")
	f.Uint64Var(&t.from, "from", 0, "print only the log, from this `index`")
	f.Uint64Var(&t.to, "to", 0, "print only the log, through this `index`")
	t.flags = f
}

// parse takes flags from among the words, and returns the command and its arguments.
func (t *tool) parse(args []string) (c *command, _ []string, err error) {
	t.defineFlags()
	var words []string
	for len(args) > 0 {
		switch bad := t.flags.Parse(args); {
		case errors.Is(bad, flag.ErrHelp):
			err = bad
		case bad != nil:
			c, _ = findCommand(words)
			return c, nil, usageError(bad.Error())
		}
		rest := t.flags.Args()
		take := min(1, len(rest))
		if used := len(args) - len(rest); used > 0 && args[used-1] == "--" {
			take = len(rest)
		} else if take == 1 && len(rest[0]) > 1 && rest[0][0] == '-' {
			take = 0 // a flag after -help
		}
		words, args = append(words, rest[:take]...), rest[take:]
	}
	if len(words) > 0 && words[0] == "help" {
		words, err = words[1:], flag.ErrHelp
	}
	c, args = findCommand(words)
	switch {
	case err != nil && len(words) == 1 && c != nil && c.name != words[0]:
		return nil, nil, err // a group, whose commands the overview lists
	case err != nil:
		return c, nil, err
	case len(words) == 0:
		return nil, nil, usageError("name a command")
	case c == nil:
		return nil, nil, usageError(fmt.Sprintf("unknown command %q", strings.Join(words[:min(2, len(words))], " ")))
	}
	return c, args, t.checkUsage(c, args)
}

func (t *tool) checkUsage(c *command, args []string) (err error) {
	t.flags.Visit(func(f *flag.Flag) {
		if !c.takes(f.Name) {
			err = usageError(fmt.Sprintf("%s has no flag -%s", c.name, f.Name))
		}
	})
	switch most := len(strings.Fields(c.args)); {
	case err != nil:
		return err
	case len(args) > most:
		return usageError(fmt.Sprintf("one argument too many: %q", args[most]))
	case len(args) < most-strings.Count(c.args, "["):
		return usageError(fmt.Sprintf("%s needs %s", c.name, c.args))
	case c.takes("dir") && t.dir == "":
		return usageError(c.name + " needs -dir")
	case t.timeout < 0 || t.limit < 1:
		return usageError("-timeout and -limit must be above 0")
	}
	return nil
}

func (t *tool) connect() (*admin.Client, error) {
	addrs, err := tcp.DialAddresses([]string{t.addr})
	if err != nil {
		return nil, usageError("-addr: " + err.Error())
	}
	if len(addrs) == 0 {
		return nil, usageError("name a member, with -addr or RAFTONCE_ADDR")
	}
	config, err := t.tlsConfig()
	return &admin.Client{Addrs: addrs, Dialer: tcp.Dialer{TLS: config}, Progress: t.progress}, err
}

func (t *tool) tlsConfig() (*tls.Config, error) {
	if t.ca+t.cert+t.key+t.hostname == "" {
		return nil, nil
	}
	if t.ca == "" || t.cert == "" || t.key == "" {
		return nil, usageError("TLS needs all of -tls-ca, -tls-cert and -tls-key")
	}
	pair, err := tls.LoadX509KeyPair(t.cert, t.key)
	if err != nil {
		return nil, fmt.Errorf("-tls-cert and -tls-key: %w", err)
	}
	authority, err := os.ReadFile(t.ca)
	if err != nil {
		return nil, fmt.Errorf("-tls-ca: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("-tls-ca: %q has no certificate in PEM form", t.ca)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, ServerName: t.hostname, MinVersion: tls.VersionTLS12}, nil
}
