// Command temporal runs one workflow, with one activity that runs a command, for each line that it
// reads, and writes a line when that is done. The benchmark times it. It is a module of its own, so
// that runclerk does not depend on Temporal's SDK.
//
//	temporal ADDRESS PROGRAM [ARG...]
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"time"

	"go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const queue = "bench"

func run(ctx context.Context, argv []string) (string, error) {
	out, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput()
	return string(out), err
}

func task(ctx workflow.Context, argv []string) (out string, err error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Minute})
	err = workflow.ExecuteActivity(ctx, run, argv).Get(ctx, &out)
	return out, err
}

func main() {
	c, err := client.Dial(client.Options{HostPort: os.Args[1], Logger: sdklog.NewStructuredLogger(slog.New(slog.DiscardHandler))})
	if err != nil {
		log.Fatal(err)
	}
	w := worker.New(c, queue, worker.Options{})
	w.RegisterWorkflow(task)
	w.RegisterActivity(run)
	if err := w.Start(); err != nil {
		log.Fatal(err)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		go func(line string) {
			started, err := c.ExecuteWorkflow(context.Background(), client.StartWorkflowOptions{TaskQueue: queue}, task, os.Args[2:])
			if err == nil {
				err = started.Get(context.Background(), nil)
			}
			if err != nil {
				log.Fatal(err)
			}
			fmt.Println(line)
		}(lines.Text())
	}
}
