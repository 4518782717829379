package orchestrator

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/runclerk/runclerk/orchestrator/store"
)

const checkpointInterval = 5 * time.Second

// A checkpointer signs the log's head whenever that has moved.
type checkpointer struct {
	store  *store.Store
	signed uint64
	// current is when, in Unix nanoseconds, the checkpoint was last known to cover the whole log.
	current atomic.Int64
}

func (c *checkpointer) runOnce(context.Context) error {
	head := c.store.History.Position().Head
	if head.Seq != c.signed {
		if err := c.store.SaveCheckpoint(head); err != nil {
			return err
		}
	}
	c.signed = head.Seq
	c.current.Store(time.Now().UnixNano())
	return nil
}
