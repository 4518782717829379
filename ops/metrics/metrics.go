// Package metrics exports runclerk's Prometheus metrics. Every label has a small fixed set of values:
// none is an id, a name or any other text of a user's.
//
// Counters count what this process has done since it started, and gauges about the log are served
// by the leader alone. So a sum over a cluster's nodes counts everything once.
package metrics

import (
	"net/http"
	"runtime"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/wire"
)

const namespace = "runclerk"

// Metrics is one process's registry.
type Metrics struct {
	registry *prometheus.Registry
	worker   *Worker

	executions, refusals, denials, calls *prometheus.CounterVec
	outputBytes                          prometheus.Counter
	queueWait, appendTime                prometheus.Histogram
	runTime                              *prometheus.HistogramVec
}

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
}

func seconds(name, help string, least, most float64) prometheus.HistogramOpts {
	var buckets []float64
	for decade := least; decade <= most; decade *= 10 {
		buckets = append(buckets, decade, decade*2.5, decade*5)
	}
	return prometheus.HistogramOpts{Namespace: namespace, Name: name, Help: help, Buckets: buckets}
}

// New returns a registry with what every runclerk process has.
func New(build wire.Build) *Metrics {
	m := &Metrics{
		registry:   prometheus.NewRegistry(),
		executions: counter("executions_total", "Executions that reached a final status.", "kind", "status"),
		refusals:   counter("refusals_total", "Commands and requests that were refused, by error code.", "reason"),
		denials:    counter("denials_total", "What the sandbox refused executions, by the key that would grant it.", "reason"),
		calls:      counter("mcp_calls_total", "MCP tool calls over HTTP.", "tool", "result"),
		outputBytes: prometheus.NewCounter(prometheus.CounterOpts{
			Namespace: namespace, Name: "output_bytes_total", Help: "Bytes of executions' output that were stored.",
		}),
		queueWait:  prometheus.NewHistogram(seconds("queue_wait_seconds", "Time from joining the queue to the start.", 0.001, 1001)),
		appendTime: prometheus.NewHistogram(seconds("append_duration_seconds", "Time from a decision until it is durable in the log.", 0.0001, 1.001)),
		runTime:    prometheus.NewHistogramVec(seconds("run_duration_seconds", "Time from an execution's start to its end.", 0.01, 1001), []string{"kind"}),
	}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	promauto.With(m.registry).NewGauge(prometheus.GaugeOpts{
		Namespace: namespace, Name: "build_info", Help: "Always 1; the labels describe the binary.",
		ConstLabels: prometheus.Labels{"version": build.Version, "goversion": runtime.Version()},
	}).Set(1)
	return m
}

// Handler serves /metrics. On a worker it also serves /healthz, which says whether that holds its lease.
func (m *Metrics) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if m.worker != nil && !m.worker.connected.Load() {
			http.Error(w, "the orchestrator does not answer", http.StatusServiceUnavailable)
		}
	})
	return mux
}

// The label values that a worker's report may give; any other becomes "other".
var denialKinds = []string{"network", "read", "write", "git", "sockets", "listen", "env", "timeout", "memory", "processes", "temp", "output", "other"}

// Orchestrator adds the metrics of a process that can lead. Each counter starts at zero, so that
// its first increase is seen as one.
func (m *Metrics) Orchestrator(status StatusFunc) {
	m.registry.MustRegister(m.executions, m.refusals, m.denials, m.calls, m.outputBytes, m.queueWait, m.appendTime, m.runTime, statusCollector{status})
	for _, kind := range events.Kinds() {
		m.runTime.WithLabelValues(string(kind))
		for _, status := range finalStatuses() {
			m.executions.WithLabelValues(string(kind), string(status))
		}
	}
	for _, kind := range denialKinds {
		m.denials.WithLabelValues(kind)
	}
	for _, code := range wire.Codes() {
		m.refusals.WithLabelValues(string(code))
	}
}

func finalStatuses() []events.Status {
	return slices.DeleteFunc(events.Statuses(), func(s events.Status) bool { return !s.Final() })
}

func bounded[T ~string](value T, known []T, otherwise T) string {
	if slices.Contains(known, value) {
		return string(value)
	}
	return string(otherwise)
}

// Changed counts a durable event about an execution.
func (m *Metrics) Changed(e events.Event, x events.Execution) {
	kind := string(x.Requested.Kind)
	switch data := e.Data.(type) {
	case *events.Started:
		m.queueWait.Observe(max(0, x.StartedAt.Sub(x.QueuedAt())).Seconds())
	case *events.Finished:
		m.executions.WithLabelValues(kind, bounded(data.Status, events.Statuses(), events.Errored)).Inc()
		if x.Started != nil {
			m.runTime.WithLabelValues(kind).Observe(max(0, x.FinishedAt.Sub(x.StartedAt)).Seconds())
		}
		for _, d := range data.Denials {
			m.denials.WithLabelValues(bounded(d.Kind, denialKinds, "other")).Inc()
		}
	}
}

// Appended times one write to the log.
func (m *Metrics) Appended(took time.Duration) { m.appendTime.Observe(took.Seconds()) }

// Refused counts a refusal.
func (m *Metrics) Refused(code wire.Code) {
	m.refusals.WithLabelValues(bounded(code, wire.Codes(), wire.Internal)).Inc()
}

// Stored counts output.
func (m *Metrics) Stored(bytes int64) { m.outputBytes.Add(float64(bytes)) }

// Called counts a call of one of the server's own tools.
func (m *Metrics) Called(tool string, failed bool) {
	result := "ok"
	if failed {
		result = "error"
	}
	m.calls.WithLabelValues(tool, result).Inc()
}
