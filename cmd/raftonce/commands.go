package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

const (
	quick = 30 * time.Second
	slow  = time.Hour
)

// command is one thing that the tool does.
type command struct {
	name    string
	args    string        // one word each, in brackets if optional
	timeout time.Duration // the default; 0 for a command that needs no running node
	flags   string        // beyond those that all have, or all with a timeout
	summary string
	detail  string
	run     func(context.Context, *tool, []string) error
}

var commands = []*command{
	{"status", "", quick, "", "show every member, and what is wrong",
		"It needs no leader. The exit code is 3 if it lists a problem.", showStatus},
	{"members list", "", quick, "", "list the members", "It needs no leader.", listMembers},
	{"members add", "ID ADDR", slow, "", "take back a node that was removed and still has its data",
		"The node must be running, and gets its vote once it has caught up.\nA node with an empty directory needs no adding: it joins by itself.", addMember},
	{"members remove", "ID", quick, "", "take a member out of the cluster",
		"A leader hands over first. It is refused if the voters left up would be no quorum.", removeMember},
	{"transfer", "[ID]", quick, "", "make another voter the leader", "With no ID, any that has caught up.", transfer},
	{"mend", "ID", slow, "yes", "replace the state of a node that has diverged with the leader's",
		"Commands go on meanwhile. If it is the leader that is wrong, transfer first.", mendMember},
	{"sessions list", "", quick, "limit", "list sessions, and names that have no holder", "", listSessions},
	{"sessions end", "ID", quick, "yes", "end a session",
		"Its client is told, and does not learn the outcome of commands in flight. Its name and cursor stay.", endSession},
	{"sessions delete-name", "NAME", quick, "yes", "delete a name and its cursor", "The session that holds it ends.", deleteName},
	{"effects list", "", quick, "limit lane", "list the effects that wait, oldest first",
		"It shows those that have no lane, and then the first of each lane. With -lane, it shows all of that one.", listEffects},
	{"effects skip", "[ID]", quick, "yes lane", "give up on the oldest effect of a lane",
		"Only the oldest of a lane can be skipped. With -lane and no ID, all that wait in that lane are.", skipEffect},
	{"links reset", "LANE", quick, "yes", "end a link's problem, once both sides are reconciled",
		"A link that has stopped goes on from what its receiver has now. One whose receiver was ahead\nno longer says so. One that is unconfigured and empty is forgotten.", resetLink},
	{"snapshot", "", slow, "", "have a node take a snapshot", "The node is the first of -addr that answers.", takeSnapshot},
	{"backup", "FILE", slow, "yes", "back up the cluster",
		"FILE appears only when it is complete and has passed its check. - is standard output.", takeBackup},
	{"check", "FILE", 0, "", "read all of a backup, and say what it holds", "- is standard input.", checkBackup},
	{"restore", "FILE", 0, "dir id advertise yes", "make a new cluster of one from a backup",
		"Stop all old members first. -dir must be empty; -id and -advertise are required.\nThen start this node, and the others with empty directories. - is standard input, and needs -yes.", restoreBackup},
	{"recover", "", 0, "dir advertise yes", "make a new cluster of one from a survivor",
		"For a quorum that is gone for good. Stop all members first. Then start this node, and the\nothers with empty directories. If it is interrupted, run it again.", recoverCluster},
	{"inspect", "", 0, "dir from to", "print a stopped node's identity, snapshots and log",
		"It changes nothing on disk. With -json, each line is an object.", inspectDirectory},
}

func (c *command) takes(flagName string) bool {
	own := strings.Fields(c.flags + " json")
	if c.timeout > 0 {
		own = append(own, "addr", "timeout", "tls-ca", "tls-cert", "tls-key", "tls-server-name")
	}
	return slices.Contains(own, flagName)
}

// shownBy names the command that shows whether c, an order, was carried out.
func (c *command) shownBy() string {
	if group, _, grouped := strings.Cut(c.name, " "); grouped && group != "links" {
		return group + " list"
	}
	return "status"
}

// findCommand returns the command that words start with, and the rest of them.
func findCommand(words []string) (*command, []string) {
	for _, c := range commands {
		if name := strings.Fields(c.name); len(words) >= len(name) && slices.Equal(words[:len(name)], name) {
			return c, words[len(name):]
		}
	}
	if len(words) == 1 && slices.Contains([]string{"members", "sessions", "effects"}, words[0]) {
		return findCommand([]string{words[0], "list"})
	}
	return nil, nil
}

// help describes c, or the whole tool if c is nil.
func (t *tool) help(w io.Writer, c *command) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer func() { _ = table.Flush() }()
	if c == nil {
		fmt.Fprint(table, "Usage: raftonce COMMAND [ARGUMENTS] [FLAGS]\n\nOn a running cluster, which -addr or RAFTONCE_ADDR names:\n")
		for i, c := range commands {
			if c.timeout == 0 && commands[i-1].timeout > 0 {
				fmt.Fprint(table, "\nOn files, with the node stopped:\n")
			}
			fmt.Fprintf(table, "  %s %s\t%s\n", c.name, c.args, c.summary)
		}
		fmt.Fprint(table, "\n`raftonce COMMAND -help` says more. Flags may stand anywhere before a \"--\".\n"+
			"Exit codes: 0 done, 1 failed, 2 bad usage, 3 status found problems, 4 not confirmed, 5 outcome unknown.\n")
		return
	}
	fmt.Fprintf(table, "Usage: raftonce %s [FLAGS]\n\n%s\n\nFlags:\n", strings.TrimSpace(c.name+" "+c.args),
		strings.TrimSpace(strings.ToUpper(c.summary[:1])+c.summary[1:]+".\n"+c.detail))
	t.flags.VisitAll(func(f *flag.Flag) {
		value, usage := flag.UnquoteUsage(f)
		if f.Name == "timeout" {
			usage += fmt.Sprintf(" (default %v)", c.timeout)
		}
		if c.takes(f.Name) {
			fmt.Fprintf(table, "  -%s %s\t%s\n", f.Name, value, usage)
		}
	})
}
