package test

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/raftonce/raftonce"
	"github.com/raftonce/raftonce/clustertest"
	"github.com/raftonce/raftonce/fsm"
	"github.com/raftonce/raftonce/internal/harness"
)

// shard is a cluster of one with a mailer. It can be restored, and links follow it.
type shard struct {
	*raftonce.Node
	t       *testing.T
	cfg     raftonce.Config
	service *list
	addr    atomic.Pointer[string] // nil while it is out of reach
}

func startShard(t *testing.T, cfg raftonce.Config) *shard {
	s := &shard{t: t, cfg: cfg}
	s.cfg.ID, s.cfg.Dir, s.cfg.Logger = "alone", t.TempDir(), quiet
	return s.start()
}

func (s *shard) start() *shard {
	s.service = newMailer()
	s.cfg.Service = s.service
	s.Node = startAlone(s.t, s.cfg)
	addr := s.Addr()
	s.addr.Store(&addr)
	return s
}

func (s *shard) stop() *shard {
	s.addr.Store(nil)
	must(s.t, s.Close())
	return s
}

func (s *shard) restore(backup []byte) {
	s.stop()
	s.cfg.Dir, s.cfg.Addr = s.t.TempDir(), "127.0.0.1:0"
	cfg := s.cfg
	cfg.Peers = map[string]string{"alone": "127.0.0.1:1"}
	must(s.t, raftonce.Restore(cfg, bytes.NewReader(backup), nil))
	s.start()
}

// linkTo returns the links of a sender whose lane "out" leads to whichever shard to returns.
func linkTo(name string, to func() *shard) map[string]raftonce.ClientConfig {
	return map[string]raftonce.ClientConfig{"out": {Name: name, Addrs: []string{"127.0.0.1:1"}, Dial: func(ctx context.Context, _ string) (net.Conn, error) {
		if addr := to().addr.Load(); addr != nil {
			return new(net.Dialer).DialContext(ctx, "tcp", *addr)
		}
		return nil, syscall.ECONNREFUSED
	}}}
}

func (s *shard) startSender(name string) *shard {
	return startShard(s.t, raftonce.Config{Links: linkTo(name, func() *shard { return s })})
}

func (s *shard) send(bodies ...string) { emit(s.t, s.Node, on("out", bodies)...) }

func (s *shard) deliver(bodies ...string) {
	s.t.Helper()
	s.send(bodies...)
	awaitNoEffects(s.t, s.Node)
}

func (s *shard) wantHad(want ...string) {
	s.t.Helper()
	if got := others(s.service); !slices.Equal(got, want) {
		s.t.Fatalf("the receiver has had %.200q; want %.200q", got, want)
	}
}

func awaitLink(t *testing.T, node *raftonce.Node, state raftonce.LinkState, mention string) {
	t.Helper()
	var links []raftonce.LinkStatus
	defer func() { t.Logf("the links: %+v", links) }()
	harness.WaitFor(t, "a link that is "+string(state), func() bool {
		links = node.Links()
		return len(links) == 1 && links[0].State == state && strings.Contains(links[0].Problem, mention) && (mention != "" || links[0].Problem == "")
	})
}

func TestTwoClustersThatPayEachOtherInABurstDoNotDeadlockThoughLeadersDie(t *testing.T) {
	t.Parallel()
	var clusters [2]atomic.Pointer[clustertest.Cluster]
	for i := range clusters {
		clusters[i].Store(startCluster(t, clustertest.Config{Service: func(string) raftonce.Service { return newMailer() }, Configure: func(c *raftonce.Config) {
			c.Limits.MaxBacklogBytes = 100
			if other := clusters[1-i].Load(); other != nil {
				link := other.ClientConfig("link")
				link.Name = "the other"
				c.Links = map[string]raftonce.ClientConfig{"out": link}
			}
		}}))
	}
	first := clusters[0].Load()
	for _, id := range first.IDs() { // now with the addresses of the second
		first.Stop(id)
		first.Restart(id)
	}
	payments := numbered("pay", 6000)
	clients := [2]*raftonce.Client{first.Dial("payer"), clusters[1].Load().Dial("payer")}
	for some := range slices.Chunk(payments, 2000) {
		for _, client := range clients {
			acceptAll(t, client, on("out", some))
		}
		for i := range clusters {
			c := clusters[i].Load()
			leader := c.Leader()
			c.Kill(leader)
			c.Restart(leader)
		}
	}
	for i := range clusters {
		c := clusters[i].Load()
		harness.WaitFor(t, "every payment", func() bool { return len(others(listOf(c, "n1"))) >= len(payments) })
		must(t, clients[i].Flush(bounded(t)))
		awaitNoEffects(t, c.Node(c.Leader()))
	}
	for i := range clusters {
		must(t, clusters[i].Load().CheckReplicas())
		if got := others(listOf(clusters[i].Load(), "n1")); !slices.Equal(got, payments) {
			t.Errorf("cluster %d has had %d payments, or not in order", i, len(got))
		}
	}
}

func TestRestoredSenderPaysNothingTwiceHoweverOldItsBackupAndSaysThatItsReceiverWasAhead(t *testing.T) {
	t.Parallel()
	receiver := startShard(t, raftonce.Config{Limits: raftonce.Limits{KeyRetention: 10 * time.Millisecond}})
	sender := receiver.startSender("east")
	sender.deliver("a")
	receiver.stop()
	sender.send("b")
	older := takeBackup(t, sender.Node)
	sender.send("c")
	newer := takeBackup(t, sender.Node)
	receiver.start()
	sender.deliver("d")

	for i, backup := range [][]byte{newer, older, newer} {
		sender.restore(backup)
		awaitLink(t, sender.Node, raftonce.LinkUp, "a restore has undone")
		sender.deliver(numbered("new", 3)[i])
	}
	receiver.wantHad(append([]string{"a", "b", "c", "d"}, numbered("new", 3)...)...)
	awaitLink(t, sender.stop().start().Node, raftonce.LinkUp, "a restore has undone")
	must(t, sender.ResetLink(bounded(t), "out"))
	awaitLink(t, sender.stop().start().Node, raftonce.LinkUp, "")
	wantOutcome(t, sender.ResetLink(bounded(t), "out"), raftonce.ErrNotApplied)
}

func TestLinkStopsWhenItsReceiverHasGoneBackUntilItIsReset(t *testing.T) {
	t.Parallel()
	receiver := startShard(t, raftonce.Config{})
	sender := receiver.startSender("east")
	sender.deliver("kept")
	backup := takeBackup(t, receiver.Node)
	sender.deliver("lost")
	receiver.restore(backup)
	sender.send("waits")
	awaitLink(t, sender.Node, raftonce.LinkStopped, "has gone back")
	must(t, sender.ResetLink(bounded(t), "out"))
	sender.deliver("next")
	receiver.wantHad("kept", "waits", "next")
}

func TestLinkSendsNothingToAnotherClusterThanItsFirst(t *testing.T) {
	t.Parallel()
	right, wrong := startShard(t, raftonce.Config{}), startShard(t, raftonce.Config{})
	var to atomic.Pointer[shard]
	to.Store(right)
	sender := startShard(t, raftonce.Config{Links: linkTo("east", to.Load)})
	awaitLink(t, sender.Node, raftonce.LinkUp, "") // though it has sent no message
	to.Store(wrong)
	sender.stop().start().send("a")
	awaitLink(t, sender.Node, raftonce.LinkStopped, "another cluster")
	to.Store(right)
	sender.deliver("b") // with no reset
	right.wantHad("a", "b")
	wrong.wantHad()
}

func TestSecondSenderUnderOneNameIsToldAndSendsNothing(t *testing.T) {
	t.Parallel()
	receiver := startShard(t, raftonce.Config{})
	first := receiver.startSender("east")
	first.deliver("a", "b")
	second := receiver.startSender("east")
	second.send("x")
	awaitLink(t, second.Node, raftonce.LinkFailing, "a Name of its own")
	first.deliver("c")
	second.stop().cfg.Links = linkTo("west", func() *shard { return receiver })
	second.start().deliver()
	receiver.wantHad("a", "b", "c", "x")
}

func TestCopyOfASenderThatRunsBesideItStopsOneOfThem(t *testing.T) {
	t.Parallel()
	receiver := startShard(t, raftonce.Config{})
	original := receiver.startSender("east")
	original.deliver("a")
	backup := takeBackup(t, original.Node)
	staging := startShard(t, raftonce.Config{})
	staging.cfg.Links = original.cfg.Links
	original.stop()
	staging.restore(backup)
	staging.deliver("from the copy")
	awaitLink(t, original.start().Node, raftonce.LinkStopped, "a copy of this cluster")
}

func TestRefusedMessageHoldsUpThoseBehindItAndNoneIsLost(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	receiver := startShard(t, raftonce.Config{Check: func(cmd []byte) error {
		if string(cmd) == "odd" && !mended.Load() {
			return errors.New("no such account")
		}
		return nil
	}})
	sender := receiver.stop().startSender("east")
	sender.send("a", "b", "odd", "c", "d")
	receiver.start()
	awaitLink(t, sender.Node, raftonce.LinkFailing, "no such account")
	receiver.wantHad("a", "b")
	mended.Store(true)
	sender.deliver()
	receiver.wantHad("a", "b", "odd", "c", "d")
	awaitLink(t, sender.Node, raftonce.LinkUp, "")
}

func TestMessageThatIsTooLargeForItsReceiverHoldsUpNoneBeforeIt(t *testing.T) {
	t.Parallel()
	receiver := startShard(t, raftonce.Config{Limits: raftonce.Limits{MaxMessageBytes: 100}})
	sender, large := receiver.stop().startSender("east"), strings.Repeat("x", 101)
	sender.send("a", "b", "c", large, "d")
	receiver.start()
	awaitLink(t, sender.Node, raftonce.LinkFailing, "the limit is 100")
	harness.WaitFor(t, "the first three", func() bool { return sender.Status().Effects == 2 })
	receiver.stop().cfg.Limits.MaxMessageBytes = 0
	receiver.start()
	sender.deliver()
	receiver.wantHad("a", "b", "c", large, "d")
}

func TestReceiverKnowsTheLinkAndCountsAnErrorThatNobodyHears(t *testing.T) {
	t.Parallel()
	links := make(chan string, 2)
	node := startAlone(t, raftonce.Config{Service: &list{then: func(c *raftonce.Context, _ string) ([]byte, error) {
		links <- c.Origin().Link
		return nil, errors.New("no")
	}}})
	sender := startShard(t, raftonce.Config{Links: map[string]raftonce.ClientConfig{"out": {Name: "east", Addrs: []string{node.Addr()}}}})
	sender.deliver("a")
	_, _ = dialWith(t, raftonce.ClientConfig{Name: "west", Addrs: []string{node.Addr()}}).Submit(bounded(t), nil, raftonce.WithCursor([]byte("1")))
	if byLink, byClient := <-links, <-links; byLink != "east" || byClient != "" || node.Status().Failures != 1 {
		t.Fatalf("the origins name %q and %q, and %d failures are counted", byLink, byClient, node.Status().Failures)
	}
}

func TestLeaderWithoutTheLinkGivesItsMessagesToNoHandler(t *testing.T) {
	t.Parallel()
	var world door
	receiver := startShard(t, raftonce.Config{})
	sender := receiver.startSender("east")
	sender.deliver("a")
	links := sender.cfg.Links
	sender.stop().cfg.Links, sender.cfg.Effects = nil, world.pass
	sender.start().send("b")
	awaitLink(t, sender.Node, raftonce.LinkUnconfigured, "the leader has no such link")
	wantNamed(t, sender.ResetLink(bounded(t), "out"), "skip them first")
	sender.stop().cfg.Links = links
	sender.start().deliver()
	receiver.wantHad("a", "b")

	sender.stop().cfg.Links = nil
	awaitLink(t, sender.start().Node, raftonce.LinkUnconfigured, "")
	must(t, sender.ResetLink(bounded(t), "out"))
	sender.send("an effect now")
	world.await(t, "out", "an effect now")
}

func TestLinkUsesTLSAndIsAuthorizedAsAnyClient(t *testing.T) {
	t.Parallel()
	ca, service := newAuthority(t), newMailer()
	addr := startAlone(t, raftonce.Config{ID: "n1", Service: service, Security: ca.security("n1")}).Addr()
	impostor := startShard(t, raftonce.Config{Links: map[string]raftonce.ClientConfig{"out": ca.client(addr, "west", "east")}})
	impostor.send("forged")
	awaitLink(t, impostor.Node, raftonce.LinkFailing, "not authorized")
	startShard(t, raftonce.Config{Links: map[string]raftonce.ClientConfig{"out": ca.client(addr, "east", "east")}}).deliver("real")
	wantItems(t, service, "real")
}

func TestLinkBetweenRaftsOfYourOwnWaitsForUpgradeOnBothSides(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	a, b, inner := newAdopter("a"), newAdopter("b"), new(ownFSM)
	b.cfg.Listener = listener
	a.cfg.Links = map[string]raftonce.ClientConfig{"out": {Name: "east", Addrs: []string{listener.Addr().String()}}}
	sender, receiver := a.lead(t, fsm.New(newMailer(), quiet)), b.lead(t, inner)
	must(t, receiver.Enable(bounded(t)))
	awaitLink(t, sender, raftonce.LinkConnecting, "a link needs format 2")
	must(t, sender.Upgrade(bounded(t)))
	emit(t, sender, on("out", numbered("pay", 20))...)
	awaitLink(t, sender, raftonce.LinkFailing, "the receiver of a link needs format 2")
	must(t, receiver.Upgrade(bounded(t)))
	awaitNoEffects(t, sender)
	wantItems(t, &inner.list, numbered("pay", 20)...)
}

func TestResetForAReceiverThatWentBackAcceptsNoOtherCluster(t *testing.T) {
	t.Parallel()
	right, wrong := startShard(t, raftonce.Config{}), startShard(t, raftonce.Config{})
	var to atomic.Pointer[shard]
	to.Store(right)
	sender := startShard(t, raftonce.Config{Links: linkTo("east", to.Load)})
	sender.deliver("kept")
	backup := takeBackup(t, right.Node)
	sender.deliver("lost")
	right.restore(backup)
	awaitLink(t, sender.Node, raftonce.LinkStopped, "has gone back")
	right.stop()
	must(t, sender.ResetLink(bounded(t), "out"))
	to.Store(wrong)
	sender.stop().start().send("a")
	awaitLink(t, sender.Node, raftonce.LinkStopped, "another cluster")
	wrong.wantHad()
}

// linkInBubble returns a sender on a raft of its own, whose lane "out" leads to the bubble.
func linkInBubble(t *testing.T, b *bubble) *raftonce.Node {
	a := newAdopter("sender")
	a.cfg.Links = map[string]raftonce.ClientConfig{"out": {Name: "east", Addrs: slices.Collect(maps.Values(b.peers)), Dial: b.connect}}
	sender := a.lead(t, fsm.New(newMailer(), quiet))
	must(t, sender.Upgrade(bounded(t)))
	awaitLink(t, sender, raftonce.LinkUp, "")
	return sender
}

func TestLinkToAReceiverThatIsSlowButSteadyStaysUp(t *testing.T) {
	inBubble(t, func(c *raftonce.Config) { c.Limits.WindowCommands = 4 }, func(t *testing.T, b *bubble) {
		sender := linkInBubble(t, b)
		defer func() { must(t, sender.Close()) }()
		for _, n := range b.nodes {
			n.service.applies.set(100 * time.Millisecond)
		}
		emit(t, sender, on("out", numbered("pay", 600))...)
		b.within(5*time.Minute, "every message", func() bool {
			link := sender.Links()[0]
			if link.State != raftonce.LinkUp {
				t.Fatalf("the link is %+v", link)
			}
			return link.Waiting == 0
		})
	})
}

func TestIdleLinkSaysThatItsReceiverIsGoneAsSoonTheSecondTime(t *testing.T) {
	inBubble(t, nil, func(t *testing.T, b *bubble) {
		sender := linkInBubble(t, b)
		defer func() { must(t, sender.Close()) }()
		for range 2 {
			for _, n := range b.nodes {
				must(t, n.Close())
			}
			b.within(30*time.Second, "a problem", func() bool { return sender.Links()[0].State == raftonce.LinkFailing })
			elapse(5 * time.Minute)
			for _, n := range b.nodes {
				b.start(n)
			}
			b.within(time.Minute, "the link", func() bool { return sender.Links()[0].State == raftonce.LinkUp })
		}
	})
}

func TestSenderOnDiskKeepsWhatWaitsAndWhereItsLinkIsInItsRows(t *testing.T) {
	t.Parallel()
	receiver, dir := startShard(t, raftonce.Config{}), t.TempDir()
	life := func(story func(sender *raftonce.Node)) {
		service, err := openShelf(dir)
		must(t, err)
		sender := startAlone(t, raftonce.Config{Dir: dir, Service: service, Links: linkTo("east", func() *shard { return receiver })})
		story(sender)
		must(t, errors.Join(sender.Raft().Snapshot().Error(), sender.Close(), service.Close()))
	}
	var before []byte
	life(func(sender *raftonce.Node) {
		awaitLink(t, sender, raftonce.LinkUp, "")
		before = takeBackup(t, receiver.Node)
		receiver.stop()
		emit(t, sender, "out>a", "out>b")
	})
	receiver.start()
	life(func(sender *raftonce.Node) { awaitNoEffects(t, sender) })
	receiver.wantHad("a", "b")
	receiver.restore(before)
	life(func(sender *raftonce.Node) { awaitLink(t, sender, raftonce.LinkStopped, "has gone back") })
}
