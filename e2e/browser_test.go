package e2e

import (
	"context"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// A browser is headless Chromium with a profile of its own, and a visitor who has no mouse.
// An exception in a page, or a breach of its content policy, fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(2*time.Minute))
	ctx, giveUp := context.WithTimeout(context.Background(), 10*time.Minute)
	ctx, exit := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var watching sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		exit()
		giveUp()
		watching.Wait()
	})
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("Chromium does not start, and `make chromium` installs it: %v", err)
	}
	messages := chromedp.Console(ctx)
	watching.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			} else if m.IsException() || m.Source == "security" {
				t.Errorf("the browser reports: %s", m)
			}
		}
	})
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	check(b.t, chromedp.Do(b.ctx, steps...))
}

func (b browser) open(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate(url))
}

// eval returns an expression's value as text.
func (b browser) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	check(b.t, err)
	return value
}

func element(selector string) string {
	return "document.querySelector(" + strconv.Quote(selector) + ")"
}

func (b browser) text(selector string) string {
	b.t.Helper()
	return b.eval(element(selector) + ".innerText")
}

// until waits for a condition in a page that has loaded, through any navigation.
func (b browser) until(condition string) {
	b.t.Helper()
	held := false
	defer func() {
		if !held {
			b.t.Logf("the page says:\n%.3000s", b.text("body"))
		}
	}()
	eventually(b.t, condition, func() bool {
		held, _ = chromedp.Run(b.ctx, chromedp.Evaluate[bool]("document.readyState == 'complete' && !!("+condition+")"))
		return held
	})
}

func (b browser) shows(selector, text string) {
	b.t.Helper()
	b.until(element(selector) + "?.innerText.includes(" + strconv.Quote(text) + ")")
}

// tabTo moves the focus as a person would, and fails the test if the keyboard cannot get there.
func (b browser) tabTo(selector string) {
	b.t.Helper()
	b.until(element(selector))
	for range 100 {
		if b.eval("document.activeElement.matches("+strconv.Quote(selector)+")") == "true" {
			return
		}
		b.keys(kb.Tab)
	}
	b.t.Fatalf("Tab does not reach %s", selector)
}

func (b browser) keys(keys ...string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(strings.Join(keys, "")))
}

// submit types into a control, or presses a link or a button, and waits for the page that follows.
func (b browser) submit(selector string, typed ...string) {
	b.t.Helper()
	b.tabTo(selector)
	b.eval("window.left = true")
	b.keys(append(typed, kb.Enter)...)
	b.until("!window.left")
}

func (b browser) signIn(m member, path string) {
	b.t.Helper()
	b.open(m.url + path)
	b.submit("[name=token]", m.token)
}

func (b browser) emulate(scheme string, width, height int64) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	check(b.t, err)
	b.do(chromedp.EmulateViewport(width, height))
}
