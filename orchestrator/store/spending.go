package store

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

const spendingSubject = "private.spending"

// A Cost is the bytes that something adds to the log, and to the private store.
type Cost struct {
	Log    int64 `json:"log"`
	Inputs int64 `json:"inputs"`
}

// Plus returns the sum of two costs.
func (c Cost) Plus(more Cost) Cost { return Cost{c.Log + more.Log, c.Inputs + more.Inputs} }

// Bytes returns the most that a cost can take of the disk.
func (c Cost) Bytes() int64 { return c.Log + min(c.Inputs, PrivateBytes) }

// Spent is what one actor has cost.
type Spent struct {
	Ever  Cost      `json:"ever"`
	Today Cost      `json:"today"`
	Since time.Time `json:"since"` // when its day began
}

// SaveSpending replaces what is stored of the actors' costs.
func (p *Private) SaveSpending(ctx context.Context, actors map[string]Spent) error {
	data, err := json.Marshal(actors)
	if err == nil {
		_, err = p.stream.Append(ctx, spendingSubject, data)
	}
	return err
}

// Spending returns what SaveSpending stored, or an empty map.
func (p *Private) Spending(ctx context.Context) (map[string]Spent, error) {
	actors, err := load[map[string]Spent](ctx, p, spendingSubject)
	if errors.Is(err, ErrGone) {
		return map[string]Spent{}, nil
	}
	return actors, err
}
