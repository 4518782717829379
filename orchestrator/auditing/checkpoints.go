package auditing

import (
	"context"
	"time"
)

// CheckpointInterval is how often [Service.Checkpoint] should be called.
const CheckpointInterval = 5 * time.Second

// Checkpoint signs the log's head if that has moved. Calls must not overlap.
func (svc *Service) Checkpoint(context.Context) error {
	head := svc.Store.History.Position().Head
	if head.Seq != svc.signed {
		if err := svc.Store.SaveCheckpoint(head); err != nil {
			return err
		}
	}
	svc.signed = head.Seq
	svc.covered.Store(time.Now().UnixNano())
	return nil
}

// CheckpointAge returns how long ago the checkpoint was last known to cover the whole log.
func (svc *Service) CheckpointAge() time.Duration {
	return time.Since(time.Unix(0, svc.covered.Load()))
}
