package metrics

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/runclerk/runclerk/events"
)

// Worker is a worker's own view. Its names differ from the orchestrator's, so that no sum has both.
type Worker struct {
	connected  atomic.Bool
	running    prometheus.Gauge
	executions *prometheus.CounterVec
}

// Worker adds the metrics of this process's worker.
func (m *Metrics) Worker(slots int) *Worker {
	opts := func(name, help string) prometheus.GaugeOpts {
		return prometheus.GaugeOpts{Namespace: namespace, Subsystem: "worker", Name: name, Help: help}
	}
	add := promauto.With(m.registry)
	w := &Worker{
		running:    add.NewGauge(opts("running", "Executions that this worker is running.")),
		executions: add.NewCounterVec(prometheus.CounterOpts(opts("executions_total", "Executions that this worker has run.")), []string{"status"}),
	}
	add.NewGauge(opts("slots", "Executions that this worker can run at once.")).Set(float64(slots))
	add.NewGaugeFunc(opts("connected", "1 if this worker's last claim was accepted."), func() float64 { return one(w.connected.Load()) })
	for _, status := range finalStatuses() {
		w.executions.WithLabelValues(string(status))
	}
	m.worker = w
	return w
}

// Claimed notes whether the lease was renewed.
func (w *Worker) Claimed(accepted bool) { w.connected.Store(accepted) }

// Started counts an execution as running.
func (w *Worker) Started() { w.running.Inc() }

// Finished counts an execution as over.
func (w *Worker) Finished(status events.Status) {
	w.running.Dec()
	w.executions.WithLabelValues(string(status)).Inc()
}
