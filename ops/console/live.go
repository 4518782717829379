package console

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/runclerk/runclerk/events/wire"
)

const (
	// The pauses bound what one open page costs, however busy the server or the task is.
	statusPause = 500 * time.Millisecond
	outputPause = 50 * time.Millisecond
	screenPause = time.Second // added for each screenful: nobody reads faster, and the task needs the CPU
	// quietTime is the longest that a stream stays silent, since proxies close a silent stream.
	quietTime = 15 * time.Second
	// stallTime is how long a write to a browser may block before the browser is dropped.
	stallTime = 30 * time.Second
	// followedBytes is how much a page gathers before it starts again from the tail.
	followedBytes = 4 << 20
)

func (v *visit) send(data []byte) error {
	control := http.NewResponseController(v.w)
	_ = control.SetWriteDeadline(time.Now().Add(stallTime)) // It fails only if the write will too.
	_, err := v.w.Write(data)
	return err
}

func (v *visit) event(name string, data any) error {
	encoded, err := json.Marshal(data)
	if err != nil {
		return err
	}
	if err := v.send(fmt.Appendf(nil, "event: %s\ndata: %s\n\n", name, encoded)); err != nil {
		return err
	}
	return http.NewResponseController(v.w).Flush()
}

// stream sends server-sent events until a step fails or returns no pause. Each step polls, and nothing is pushed to it,
// so a stalled browser holds up nobody else. After a failure the page's script reloads the page, which shows the error.
func (v *visit) stream(step func() (pause time.Duration, err error)) error {
	ctx, cancel := context.WithCancel(v.r.Context())
	defer cancel()
	defer context.AfterFunc(v.Stopping, cancel)()
	v.r = v.r.WithContext(ctx)
	v.w.Header().Set("Content-Type", "text/event-stream")
	v.w.Header().Set("X-Accel-Buffering", "no")
	for going := true; going; {
		pause, err := step()
		going = err == nil && pause > 0
		if going {
			time.Sleep(pause)
		}
	}
	return nil
}

// followStatus says when the log has grown or the workers have changed.
func (v *visit) followStatus() error {
	var known string
	var said time.Time
	return v.stream(func() (time.Duration, error) {
		status, err := v.askStatus()
		if now := fmt.Sprint(status.Log.Seq, status.Workers, status.Problems); err == nil && (now != known || time.Since(said) > quietTime) {
			known, said = now, time.Now()
			err = v.event("changed", status.Log.Seq)
		}
		return statusPause, err
	})
}

// followOutput sends an execution's output from its tail on, and says when its status changes.
func (v *visit) followOutput() error {
	read := wire.ReadPassage{ID: v.r.PathValue("id"), Bytes: screenBytes, WaitMS: quietTime.Milliseconds()}
	var paint painter
	var began int64
	return v.stream(func() (time.Duration, error) {
		passage, err := call(v, wire.OpPassage, read)
		if err != nil {
			return 0, err
		}
		more := read.Status != "" && passage.Start == read.From
		if !more {
			paint, began = painter{}, passage.Start
		}
		s := paint.paint(passage)
		s.More = more
		err = v.event("output", s)
		if err == nil && (passage.Status != read.Status || passage.End == 0) {
			err = v.event("changed", passage.Status)
		}
		if passage.Status.Final() && err == nil {
			return 0, v.event("done", nil)
		}
		read.From, read.Status = passage.End, passage.Status
		if read.From-began > followedBytes {
			read.From = 0
		}
		return outputPause + screenPause*time.Duration(passage.End-passage.Start)/screenBytes, err
	})
}
