package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/internal/admin"
	"github.com/raftonce/raftonce/internal/backup"
	"github.com/raftonce/raftonce/internal/storage"
)

var three = []string{"n1", "n2", "n3"}

// hostile would clear a terminal, in two ways, and turn its text around.
const hostile = "\x1b[2J\u009b2J\u202e"

func TestCrashedLeaderWithALostDiskComesBack(t *testing.T) {
	c := startCluster(t, three...)
	client := c.dial("")
	submit(t, client, "x", "1")
	leader := c.awaitHealthy(three...)
	c.wipe(leader)
	submit(t, client, "x", "2")
	c.tool("status").want(t, exitUnhealthy, "unreachable", fmt.Sprintf("node %q does not answer", leader))
	c.start(leader)
	c.awaitHealthy(three...)
	c.awaitSuccess("transfer", leader).want(t, 0, leader+" leads")
	submit(t, client, "x", "3")
}

func TestClusterGrowsMovesAndShrinks(t *testing.T) {
	c := startCluster(t, "n1")
	client := c.dial("")
	c.tool("members", "remove", "n1").want(t, exitFailed, "only voter")
	c.peers["n2"], c.peers["n3"] = freeAddr(t), freeAddr(t)
	c.start("n2", "n3")
	c.awaitHealthy(three...)

	c.stop("n3")
	c.peers["n3"] = freeAddr(t)
	c.start("n3")
	leader := c.awaitHealthy(three...)
	c.tool("members").want(t, 0, c.peers["n3"])

	c.awaitSuccess("members", "remove", leader)
	c.tool("status").want(t, exitUnhealthy, fmt.Sprintf("node %q at %s is not a member", leader, c.peers[leader]))
	submit(t, client, "x", "1")
	c.awaitSuccess("members", "add", leader, c.peers[leader])
	c.awaitHealthy(three...)
}

func TestRollingUpgradeRaisesTheVersionAtItsEnd(t *testing.T) {
	c := startCluster(t, three...)
	client := c.dial("")
	c.version = 2
	for _, id := range three {
		submit(t, client, "version", "0")
		c.stop(id)
		c.start(id)
		c.awaitHealthy(three...)
	}
	await(t, func() error {
		if reply, err := client.Submit(bounded(t), []byte("version")); err != nil || string(reply) != "2" {
			return fmt.Errorf("the version is %q (%v)", reply, err) //nolint:errorlint // it may be nil
		}
		return nil
	})
}

func TestMendClearsDivergence(t *testing.T) {
	c := startCluster(t, three...)
	client, leader := c.dial(""), c.awaitHealthy(three...)
	_, err := client.Submit(bounded(t), []byte("diverge"))
	must(t, err)
	submit(t, client, "x", "2")
	c.awaitProblem("`raftonce mend` gives it the leader's state")
	c.tool("mend", leader).want(t, exitDeclined, "will be replaced")
	for _, id := range three {
		if id != leader {
			c.awaitSuccess("mend", id, "-yes").want(t, 0, "mended node "+id)
		}
	}
	c.awaitHealthy(three...)
	submit(t, client, "x", "3")
}

func TestBackupMendsDivergence(t *testing.T) {
	c := startCluster(t, three...)
	old := c.dial("")
	_, err := old.Submit(bounded(t), []byte("diverge"))
	must(t, err)
	submit(t, old, "x", "2")
	await(t, func() error {
		if r := c.tool("status"); r.code != exitUnhealthy || !strings.Contains(r.stdout, "has diverged") {
			return fmt.Errorf("%+v", r)
		}
		return nil
	})
	file := filepath.Join(t.TempDir(), "saved")
	taken := decode[backup.Summary](t, c.awaitSuccess("backup", file, "-json"))
	if checked := decode[backup.Summary](t, invoke(t, "", "check", "-json", file)); checked != taken || taken.Commands != 2 {
		t.Fatalf("took %+v, and checked %+v", taken, checked)
	}
	c.tool("backup", file).want(t, exitDeclined, "will be replaced")
	submit(t, old, "lost", "3")

	c.wipe(three...)
	c.tool("backup", file+"2").want(t, exitFailed, "no node answers")
	if files, _ := os.ReadDir(filepath.Dir(file)); len(files) != 1 {
		t.Fatalf("a backup that failed left %v", files)
	}
	restore := []string{"restore", file, "-dir", c.dir("n2"), "-id", "n2", "-advertise", c.peers["n2"]}
	invoke(t, "no\n", restore...).want(t, exitDeclined, "will lack every command after")
	invoke(t, "yes\n", restore...).want(t, 0, "Start node n2")
	c.start(three...)
	c.awaitHealthy(three...)
	wantEnded(t, old, raftonce.ErrRestored.Error())
	submit(t, c.dial(""), "x", "3")
}

func TestLostQuorumIsRecoveredFromTheSurvivor(t *testing.T) {
	c := startCluster(t, three...)
	old := c.dial("")
	submit(t, old, "x", "1")
	survivor := c.awaitHealthy(three...)
	others := slices.DeleteFunc(slices.Clone(three), func(id string) bool { return id == survivor })
	c.wipe(others...)
	c.tool("status").want(t, exitUnhealthy, "does not answer")
	invoke(t, "", "recover", "-dir", c.dir(survivor), "-yes").want(t, exitFailed, "stop its node")
	c.kill(survivor)
	invoke(t, "", "recover", "-dir", c.dir(survivor)).want(t, exitDeclined, fmt.Sprintf("%q", others))
	invoke(t, "", "recover", "-dir", c.dir(survivor), "-yes").want(t, 0, "Recovered")
	c.start(three...)
	c.awaitHealthy(three...)
	wantEnded(t, old, raftonce.ErrRestored.Error())
	submit(t, c.dial(""), "x", "2")
}

func TestInspectFindsThePoisonAndChangesNothing(t *testing.T) {
	c := startCluster(t, "n1")
	client := c.dial(hostile)
	submit(t, client, hostile, "1")
	c.tool("snapshot").want(t, 0, "n1 has a snapshot")
	pending, err := client.SubmitAsync(bounded(t), []byte("poison"))
	must(t, err)
	at := regexp.MustCompile(`stopped at entry (\d+)`).FindStringSubmatch(c.awaitExit("n1"))
	if at == nil {
		t.Fatal("the node did not say where it stopped")
	}

	before := fingerprint(t, c.dir("n1"))
	invoke(t, "", "inspect", "-dir", c.dir("n1"), "-from", at[1], "-to", at[1]).want(t, 0, `command number=2 body="poison"`)
	invoke(t, "", "inspect", "-dir", c.dir("n1")).want(t, 0, `node id="n1"`, "snapshot id=", "service bytes=1", `\x1b[2J`)
	for line := range strings.Lines(invoke(t, "", "inspect", "-dir", c.dir("n1"), "-json").want(t, 0, `"body":"poison"`).stdout) {
		decode[struct{ Kind string }](t, result{stdout: line})
	}
	if after := fingerprint(t, c.dir("n1")); !maps.Equal(before, after) {
		t.Fatal("inspect changed the directory")
	}

	c.version = 1
	c.start("n1")
	if reply, err := pending.Wait(bounded(t)); err != nil || string(reply) != "2" {
		t.Fatalf("the mended service gave the reply %q and the error %v", reply, err)
	}
	must(t, client.Close())
	c.stop("n1")
	states, _ := filepath.Glob(filepath.Join(c.dir("n1"), "snapshots", "*", "state.bin"))
	must(t, os.Truncate(states[0], 50))
	invoke(t, "", "inspect", "-dir", c.dir("n1")).want(t, exitFailed, "damage error=", `body="poison"`)
}

func TestInspectAndRecoverReadALogInBoltAndOneInSegments(t *testing.T) {
	for _, format := range []string{"format1", "format2"} {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(filepath.Join("..", "..", "test", "testdata", "golden", format, "node"))))
		invoke(t, "", "inspect", "-dir", dir).want(t, 0, `key="late key"`)
		invoke(t, "", "recover", "-dir", dir, "-yes").want(t, 0, "Recovered")
		invoke(t, "", "inspect", "-dir", dir).want(t, 0, `key="late key"`, "restore")
	}
}

func TestInspectShowsWhatComesBeforeDamageToASegment(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(filepath.Join("..", "..", "test", "testdata", "golden", "format2", "node"))))
	path := filepath.Join(dir, storage.LogDir, "0000000000000001.wal")
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, bytes.Replace(content, []byte("late key"), []byte("lost key"), 1), 0o600))
	invoke(t, "", "inspect", "-dir", dir).want(t, exitFailed, `key="early key"`, "damage error=", filepath.Base(path))
	invoke(t, "", "recover", "-dir", dir, "-yes").want(t, exitFailed, filepath.Base(path))
}

// fingerprint has the time and the content of everything under dir.
func fingerprint(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	must(t, filepath.Walk(dir, func(path string, file fs.FileInfo, err error) error {
		if err == nil {
			content, _ := os.ReadFile(path) // a directory has none
			all[path] = file.ModTime().String() + string(content)
		}
		return err
	}))
	return all
}

func TestOnlyTheOldestEffectCanBeSkipped(t *testing.T) {
	c := startCluster(t, "n1")
	client := c.dial("")
	submit(t, client, "effect stuck "+hostile, "1")
	submit(t, client, "effect stuck too", "2")
	c.tool("effects", "list").want(t, 0, `"effect stuck \x1b[2J`)
	waiting := func() []admin.Effect { return decode[[]admin.Effect](t, c.tool("effects", "list", "-json")) }
	both := waiting()
	c.tool("effects", "skip", both[1].ID, "-yes").want(t, exitFailed, "only the oldest", both[0].ID)
	c.tool("effects", "skip", both[0].ID).want(t, exitDeclined, "never be tried again")
	c.tool("effects", "skip", both[0].ID, "-yes").want(t, 0)
	if left := waiting(); len(left) != 1 || left[0].ID != both[1].ID {
		t.Fatalf("of %+v, %+v are left", both, left)
	}
}

func TestNameThatIsNoTextIsListedAsItIs(t *testing.T) {
	c := startCluster(t, "n1")
	const name = "feed\xff"
	c.dial(name)
	c.tool("sessions", "list").want(t, 0, `"feed\xff"`)
	if listed := decode[[]admin.Session](t, c.tool("sessions", "list", "-json")); len(listed) != 1 || string(listed[0].RawName) != name {
		t.Fatalf("the sessions are %+v", listed)
	}
}

func TestOperatorEndsSessionsAndDeletesNames(t *testing.T) {
	c := startCluster(t, "n1")
	name := "-feed" + hostile
	client := c.dial(name)
	submit(t, client, "x", "1", raftonce.WithCursor([]byte("line 7")))
	c.tool("sessions", "list").want(t, 0, "live", `"line 7"`)
	listed := decode[[]admin.Session](t, c.tool("sessions", "list", "-json").want(t, 0))
	if len(listed) != 1 || listed[0].Name != name {
		t.Fatalf("the sessions are %+v", listed)
	}
	epoch := number(listed[0].Epoch)
	c.tool("sessions", "end", epoch).want(t, exitDeclined)
	submit(t, client, "x", "2")
	c.tool("sessions", "end", epoch, "-yes").want(t, 0)
	wantEnded(t, client, "expired")
	c.tool("sessions", "end", epoch, "-yes").want(t, exitFailed, "no live session")
	c.tool("sessions").want(t, 0, "ended", `"line 7"`)

	c.tool("sessions", "delete-name", "-yes", strings.Repeat("n", 257)).want(t, exitFailed, "at most 256")
	c.tool("sessions", "delete-name", "-yes", "--", name).want(t, 0)
	if cursor := c.dial(name).Cursor(); len(cursor) > 0 {
		t.Fatalf("the name still has the cursor %q", cursor)
	}
}
