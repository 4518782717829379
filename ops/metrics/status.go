package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/runclerk/runclerk/events/wire"
)

// A StatusFunc returns the orchestrator's status, if this process is the leader.
type StatusFunc func(context.Context) (status wire.Status, leading bool, err error)

// A statusCollector reads the gauges when it is scraped. None of them costs more with a longer history.
type statusCollector struct{ status StatusFunc }

// Describe describes nothing, since a follower has none of the leader's gauges.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(namespace+"_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	s, leading, err := c.status(ctx)
	gauge("leader", "1 on the node that runs the orchestrator.", one(leading), nil)
	if !leading {
		return
	}
	gauge("accepting", "1 while the leader's store can take commands.", one(err == nil && s.Fault == nil), nil)
	if err != nil {
		return
	}
	problems := map[wire.Part]float64{}
	for _, problem := range s.Problems {
		problems[problem.Part]++
	}
	for _, part := range wire.Parts() {
		gauge("problems", "What is wrong now, as the command status lists it.", problems[part], prometheus.Labels{"part": string(part)})
	}
	slots := 0
	for _, w := range s.Workers {
		slots += w.Slots
	}
	gauge("queue_depth", "Executions that wait for a worker.", float64(s.Queued), nil)
	gauge("queue_oldest_wait_seconds", "How long the longest-queued execution has waited.", float64(s.OldestWaitMS)/1000, nil)
	gauge("approvals_pending", "Executions that wait for a person.", float64(s.Awaiting), nil)
	gauge("workers", "Connected workers.", float64(len(s.Workers)), nil)
	gauge("slots", "Slots that the connected workers offer.", float64(slots), nil)
	gauge("slots_busy", "Executions that are running.", float64(s.Running), nil)
	for stream, bytes := range map[wire.StreamName]uint64{wire.LogStream: s.LogBytes, wire.OutputStream: s.OutputBytes, wire.BlobStream: s.SnapshotBytes} {
		gauge("store_bytes", "Bytes in one copy of each stream.", float64(bytes), prometheus.Labels{"stream": string(stream)})
	}
	gauge("output_budget_bytes", "The size past which the oldest output is removed.", float64(s.OutputBudget), nil)
	gauge("read_model_lag_changes", "Changes that the read model has yet to write.", float64(s.Unindexed), nil)
	gauge("checkpoint_age_seconds", "Time since a signed checkpoint last covered the whole log.", float64(s.CheckpointAgeMS)/1000, nil)
}

func one(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
