package e2e

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/runclerk/runclerk/e2e/fixture"
)

// testTool returns a program that `make test` has put under .tools.
func testTool(t *testing.T, path string) string {
	t.Helper()
	path = filepath.Join(fixture.Checkout(), ".tools", path)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%s is missing: run `make test-tools`", filepath.Base(path))
	}
	return path
}

func checkoutFile(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(fixture.Checkout(), name))
	check(t, err)
	return string(content)
}

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	cmd := exec.Command(testTool(t, "bin/promtool"), args...)
	cmd.Dir, cmd.Stdin = fixture.Checkout(), strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

func TestPrometheusConfigAndRulesPassPromtool(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "config", "ops/prometheus/prometheus.yml")
	promtool(t, "", "test", "rules", "ops/prometheus/rules_test.yml")
	rules, tested := checkoutFile(t, "ops/prometheus/rules.yml"), checkoutFile(t, "ops/prometheus/rules_test.yml")
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1)
	for _, alert := range alerts {
		contains(t, tested, `"`+alert[1]+`"`)
	}
	if actions := strings.Count(rules, "action: "); actions != len(alerts) || actions == 0 {
		t.Errorf("%d alerts have %d actions", len(alerts), actions)
	}
}

// A prometheus is a real one, scraping by the shipped config with other addresses.
type prometheus struct {
	*service
	url string
}

func (w *world) prometheus(server, worker string) prometheus {
	w.t.Helper()
	config := strings.NewReplacer("server:9470", server, `"worker-1:9470", "worker-2:9470"`, strconv.Quote(worker), "15s", "500ms",
		"rules.yml", filepath.Join(fixture.Checkout(), "ops/prometheus/rules.yml")).Replace(checkoutFile(w.t, "ops/prometheus/prometheus.yml"))
	w.in(w.root).write(files{"prometheus.yml": config})
	address := ownAddress(w.t)
	cmd := w.in(w.root).program(testTool(w.t, "bin/prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address="+address)
	p := prometheus{w.supervise(cmd), "http://" + address}
	p.until("both targets are scraped", func() bool { return p.value("sum(up)") == "2" })
	return p
}

// query returns the first value of an instant query, and whether the query was accepted.
func (p prometheus) query(expr string) (value string, accepted bool) {
	status, body := fetchURL(p.url + "/api/v1/query?query=" + url.QueryEscape(expr))
	if m := regexp.MustCompile(`"value":\[[\d.]+,"([^"]*)"`).FindStringSubmatch(body); m != nil {
		value = m[1]
	}
	return value, status == 200
}

func (p prometheus) value(expr string) string {
	value, _ := p.query(expr)
	return value
}

func (p prometheus) await(expr string, want int) {
	p.t.Helper()
	p.until(fmt.Sprintf("%s is %d", expr, want), func() bool { return p.value(expr) == strconv.Itoa(want) })
}

func TestPrometheusCountsWhatTheHistoryHas(t *testing.T) {
	w := newWorld(t, files{
		"justfile":      recipes("pass:\n@echo 1234", "fail:\n@exit 1", "leak:\n@touch /etc/x", "gated:\n@true", "elsewhere:\n@true"),
		"runclerk.toml": "[tasks.gated]\napproval = true\n[tasks.elsewhere]\npool = 'none'\n",
	})
	serverMetrics, workerMetrics := ownAddress(t), ownAddress(t)
	tm := w.team("--metrics-listen", serverMetrics, "--log-format", "json")
	tm.worker("builder", "--metrics-listen", workerMetrics, "--slots", "3")
	p := w.prometheus(serverMetrics, workerMetrics)
	reviewer := tm.member("reviewer", "reviewer")
	reviewer.trust()
	reviewer.must("push")

	var load sync.WaitGroup
	for range 4 {
		a := reviewer.httpAgent()
		load.Go(func() {
			for _, task := range []string{"pass", "pass", "fail", "pass", "leak", "nothing"} {
				a.call("run_task", args{"task": task})
			}
		})
	}
	load.Wait()
	reviewer.must("cancel", reviewer.detach("gated"))
	reviewer.detach("gated")
	reviewer.detach("elsewhere")

	for status, want := range map[string]int{"succeeded": 12, "failed": 8, "cancelled": 1, "lost": 0} {
		if got := len(reviewer.history("--status", status)); got != want {
			t.Errorf("the history has %d %s, and should have %d", got, status, want)
		}
		p.await(fmt.Sprintf(`sum(runclerk_executions_total{kind="task",status=%q})`, status), want)
	}
	for expr, want := range map[string]int{
		"sum(runclerk_worker_executions_total)": 20, "runclerk_queue_wait_seconds_count": 20, "sum(runclerk_run_duration_seconds_count)": 20,
		`runclerk_refusals_total{reason="UnknownTask"}`: 4, `runclerk_denials_total{reason="write"}`: 4,
		`runclerk_mcp_calls_total{tool="run_task",result="ok"}`: 12, `runclerk_mcp_calls_total{tool="run_task",result="error"}`: 12,
		"runclerk_approvals_pending": 1, "runclerk_queue_depth": 1, "runclerk_workers": 1, "runclerk_slots": 3,
		"runclerk_leader": 1, "runclerk_worker_connected": 1, "count(runclerk_build_info)": 2, "runclerk_output_bytes_total > bool 60": 1,
	} {
		p.await(expr, want)
	}
	contains(t, tm.server.log(), `"execution":"`+reviewer.history("--status", "succeeded")[0].ID+`"`)

	_, ofServer := fetchURL("http://" + serverMetrics + "/metrics")
	_, ofWorker := fetchURL("http://" + workerMetrics + "/metrics")
	promtool(t, ofServer, "check", "metrics")
	promtool(t, ofWorker, "check", "metrics")
	checkMetricNames(t, p, ofServer+ofWorker)

	// Neither a rebuild nor a restart counts anything again.
	tm.must("audit", "rebuild")
	p.await("sum(runclerk_executions_total)", 21)
	tm.server.stop(syscall.SIGKILL)
	tm.start()
	reviewer.must("run", "pass")
	p.await("sum(runclerk_executions_total)", 1)
}

func checkMetricNames(t *testing.T, p prometheus, served string) {
	t.Helper()
	dashboard := decode[struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}](t, checkoutFile(t, "ops/grafana/dashboard.json"))
	queries := checkoutFile(t, "ops/prometheus/rules.yml")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			if _, accepted := p.query(strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")); !accepted {
				t.Errorf("Prometheus refuses the dashboard's query %s", target.Expr)
			}
			queries += " " + target.Expr
		}
	}
	manual := checkoutFile(t, "docs/operations.md")
	for _, name := range regexp.MustCompile(`runclerk_\w+`).FindAllString(queries+manual, -1) {
		if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(served) {
			t.Errorf("there is no metric %s", name)
		}
	}
	for _, metric := range regexp.MustCompile(`# TYPE (runclerk_\w+)`).FindAllStringSubmatch(served, -1) {
		contains(t, manual, "`"+metric[1]+"`")
	}
}

func TestTheDaemonServesMetricsIfItsConfigSaysSo(t *testing.T) {
	w, address := newWorld(t, files{"justfile": recipes("pass:\n@true")}), ownAddress(t)
	w.setDaemonConfig("metrics_listen = '" + address + "'\n")
	w.trust()
	w.must("run", "pass")
	_, metrics := fetchURL("http://" + address + "/metrics")
	contains(t, metrics, `runclerk_executions_total{kind="task",status="succeeded"} 1`)
}
