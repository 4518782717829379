package orchestrator

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestADutyThatKeepsFailingIsAProblemAndEachNewFailureIsLogged(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	synctest.Test(t, func(t *testing.T) {
		broken := errors.New("it broke")
		results := []error{broken, broken, broken, nil, broken, nil}
		d := newDuties(func() bool { return false })
		ctx, stop := context.WithCancel(t.Context())
		var before []int // the number of problems before each run
		_ = d.every(ctx, time.Hour, "tidying", func(context.Context) error {
			before = append(before, len(d.problems()))
			if len(before) > len(results) {
				stop()
				return nil
			}
			return results[len(before)-1]
		})
		if want := []int{0, 0, 1, 1, 0, 0, 0}; !slices.Equal(before, want) {
			t.Errorf("the problems numbered %v, and should number %v", before, want)
		}
	})
	if n := strings.Count(log.String(), "it broke"); n != 2 {
		t.Errorf("it broke twice, and the log says so %d times:\n%s", n, &log)
	}
}
