package sandbox

import (
	"log/slog"
	"slices"
	"sync"

	"github.com/runclerk/runclerk/ops/plumbing/panics"
)

// tenants are the commands that have processes under a [helper]: the one that runs, and in a
// session those that have left some.
type tenants struct {
	mu   sync.Mutex
	list []tenant // the oldest first
}

type tenant struct {
	id    commandID
	judge Judge
	gone  chan struct{}
}

// add returns a channel that is closed when the command is removed.
func (t *tenants) add(id commandID, judge Judge) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	gone := make(chan struct{})
	t.list = append(t.list, tenant{id, judge, gone})
	return gone
}

func (t *tenants) remove(id commandID) {
	t.removeIf(func(one tenant) bool { return one.id == id })
}

func (t *tenants) removeIf(match func(tenant) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.list = slices.DeleteFunc(t.list, func(one tenant) bool {
		if !match(one) {
			return false
		}
		close(one.gone)
		return true
	})
}

func (t *tenants) empty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.list) == 0
}

// judgeOf returns a command's judge. A process that has no known command gets the newest one's.
func (t *tenants) judgeOf(id commandID) (judge Judge) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, one := range t.list {
		judge = one.judge
		if one.id == id {
			break
		}
	}
	return judge
}

// answerQuestions is the worker's side of [questioner]. It returns when the helper has gone.
func (h *helper) answerQuestions() {
	defer h.tenants.removeIf(func(tenant) bool { return true })
	for {
		var q question
		if _, err := h.questions.receive(&q); err != nil {
			return
		}
		if !q.Gone {
			h.answer(q)
			continue
		}
		if q.Limit != "" {
			slog.Warn("a session's background processes were killed at a limit", "limit", q.Limit)
		}
		h.tenants.remove(q.Command)
	}
}

func (h *helper) answer(q question) {
	var verdict Verdict
	var done func()
	if judge := h.tenants.judgeOf(q.Command); judge != nil {
		panics.Log("judging a change", func() { verdict, done = judge(q.Changes) }) // After a panic it is refused.
	}
	if h.questions.send(verdict) == nil {
		_, _ = h.questions.receive(new(bool)) // If the helper has gone, the next receive says so.
	}
	if done != nil {
		panics.Log("judging a change", done)
	}
}
