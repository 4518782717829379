package orchestrator

import (
	"context"
	"time"

	"github.com/runclerk/runclerk/orchestrator/store"
)

const checkpointInterval = 5 * time.Second

// A checkpointer signs the log's head whenever that has moved.
type checkpointer struct {
	store  *store.Store
	signed uint64
}

func (c *checkpointer) runOnce(context.Context) error {
	head := c.store.History.Position().Head
	if head.Seq == c.signed {
		return nil
	}
	err := c.store.SaveCheckpoint(head)
	if err == nil {
		c.signed = head.Seq
	}
	return err
}
