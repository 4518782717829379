package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/runclerk/runclerk/events"
)

var consoleShots = flag.String("console.shots", "", "save a screenshot of each page of the console in this `DIR`")

var consoleShop = files{
	"runclerk.toml": "project = 'shop'\n\n[tasks.deploy]\napproval = true\nnetwork = ['deploy.example.com']\n",
	"prices.csv":    "item,cents\ntea,450\ncoffee,520\n",
	"justfile": recipes(
		"lint:\n@echo 'no findings in 214 files'",
		"test package:\n@sh scripts/test.sh {{package}}",
		"rates:\n@cat ~/.rates-token",
		"deploy stage:\n@echo deployed to {{stage}}",
	),
	"scripts/test.sh": `printf '\033[1mrunning 5 tests in %s\033[0m\n' $1
for name in adds_an_item removes_an_item applies_a_coupon keeps_the_total; do printf '  \033[32mok\033[0m    %s\n' $name; sleep 0.0${#1}; done
[ $1 != checkout ] && exit
printf '  \033[1;31mFAIL\033[0m  rounds_the_tax\n'
printf 'checkout/tax_test.go:41: got \033[31m10.49\033[0m, want \033[32m10.50\033[0m\n' >&2
exit 1
`,
}

func TestConsoleFitsEveryScreen(t *testing.T) {
	w := newWorld(t, consoleShop)
	w.env = append(w.env, "TZ=UTC")
	tm := w.team()
	ci, coder, reviewer := tm.member("ci-agent", "agent"), tm.member("coding-agent", "agent"), tm.member("on-call", "reviewer")
	b := newBrowser(t)
	// look checks a page in each scheme and at each width.
	look := func(name, text string) {
		t.Helper()
		b.shows("main", text)
		unnamed := "[...document.querySelectorAll('input:not([type=hidden]), select, button')].find(e => !e.labels.length && !e.ariaLabel && !e.textContent)?.outerHTML"
		if control := b.eval(unnamed); control != "undefined" {
			t.Errorf("%s has a control with no name: %s", name, control)
		}
		backgrounds := map[string]bool{}
		for _, screen := range []struct {
			name, scheme  string
			width, height int64
		}{{"phone", "light", 375, 700}, {"dark", "dark", 1280, 720}, {"light", "light", 1280, 720}} {
			b.emulate(screen.scheme, screen.width, screen.height)
			backgrounds[b.eval("getComputedStyle(document.body).backgroundColor")] = true
			if over := b.eval("[...document.querySelectorAll('header *, main *')].find(e => !e.closest('thead') && e.getBoundingClientRect().right > innerWidth)?.outerHTML"); over != "undefined" {
				t.Errorf("%s, %s: this runs off the screen: %.200s", name, screen.name, over)
			}
			if *consoleShots != "" {
				picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
				check(t, err)
				check(t, os.WriteFile(filepath.Join(*consoleShots, name+"-"+screen.name+".png"), picture, 0o644))
			}
		}
		if len(backgrounds) != 2 {
			t.Errorf("%s should have a light and a dark background, and has %v", name, backgrounds)
		}
	}
	visit := func(name, path, text string) {
		t.Helper()
		b.open(tm.url + path)
		look(name, text)
	}
	visit("sign-in", "/", "Your token")
	b.submit("[name=token]", reviewer.token)
	look("no-executions", "Nothing has run yet")
	visit("no-review", "/review", "Nothing waits for approval")
	visit("no-workers", "/workers", "No worker is connected")
	visit("error", "/executions/nonsense", "no execution")

	tm.worker("linux-1")
	reviewer.trust()
	for _, name := range []string{"cart", "search", "checkout", "cart", "accounts"} {
		coder.cli("run", "test", name)
		ci.must("run", "lint")
	}
	coder.cli("run", "rates")
	failed := coder.await(coder.detach("test", "checkout"), events.Failed).ID
	w.write(files{"prices.csv": "item,cents\ntea,450\ncoffee,540\ncocoa,480\n"})
	waiting := ci.detach("deploy", "production")
	w.write(files{"runclerk.toml": w.read("runclerk.toml") + "\n[tasks.rates]\nnetwork = ['rates.example.com']\n"})
	coder.fails("not trusted", "run", "rates")
	reviewer.must("audit", "checkpoint")

	visit("executions", "/", "Outcomes of the last 13")
	visit("execution", "/executions/"+failed, "FAIL")
	visit("search", "/executions/"+failed+"?q=item", "2 matching lines")
	visit("approval", "/executions/"+waiting, "+coffee,540")
	visit("workers", "/workers", "linux-1")
	visit("review", "/review", "coding-agent was refused")
	b.submit("#configs a")
	look("config", "+network = ['rates.example.com']")
	b.open(tm.url + "/audit")
	b.submit("#verify")
	look("audit", "Verified")
}
