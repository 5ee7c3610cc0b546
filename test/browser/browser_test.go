// Package browser looks at the status page in headless Chromium, which it finds on PATH.
package browser

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/raftonce/raftonce/internal/harness"
)

var shots = flag.String("shots", "", "a directory for pictures of the page")

var widths = map[string]int64{"laptop": 1200, "phone": 375}

type tab struct {
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, url string) tab {
	t.Helper()
	ctx, stop := chromedp.NewExecAllocator(t.Context(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	b := tab{t, ctx}
	run(b, chromedp.Navigate(url))
	return b
}

func run[T any](b tab, action chromedp.Action[T]) T {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, action)
	must(b.t, err)
	return result
}

// await waits until the visible text of what selector finds has all of wants at once.
func (b tab) await(selector string, wants ...string) {
	b.t.Helper()
	list, err := json.Marshal(wants)
	must(b.t, err)
	b.awaitTrue(fmt.Sprintf("%s has %q", selector, wants),
		fmt.Sprintf(`%s.every((want) => document.querySelector(%q)?.innerText.includes(want))`, list, selector))
}

func (b tab) awaitTrue(claim, expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(harness.Patience); !run(b, chromedp.Evaluate[bool](expression)); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("it is not so that %s; the page says:\n%s", claim, run(b, chromedp.Evaluate[string]("document.body.innerText")))
		}
	}
}

func (b tab) want(claim, expression string) {
	b.t.Helper()
	if !run(b, chromedp.Evaluate[bool](expression)) {
		b.t.Errorf("it is not so that %s", claim)
	}
}

// look checks the layout at each width, and saves a picture if it is asked to.
func (b tab) look(scene string) {
	b.t.Helper()
	for device, width := range widths {
		run(b, chromedp.EmulateViewport(width, 600))
		b.want(fmt.Sprintf("%s fits a %s", scene, device), `[document.documentElement, ...document.querySelectorAll(".card")]
			.every((box) => box.scrollWidth <= box.clientWidth)`)
		b.want("the style applies", `getComputedStyle(document.querySelector("#verdict")).borderRadius !== "0px"`)
		if *shots != "" {
			must(b.t, os.WriteFile(filepath.Join(*shots, scene+"-"+device+".png"), run(b, chromedp.FullScreenshot(100)), 0o644))
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
