package holder

import (
	"context"
	"os"
	"os/exec"
	"testing"
	"time"
)

func TestAwaitReturnsWhenTheHolderEnds(t *testing.T) {
	child := exec.Command("sleep", "60")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	h := Of(child.Process.Pid)
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if Await(brief, h) == nil {
		t.Error("it returned while the holder lived")
	}
	ended := make(chan error)
	go func() { ended <- Await(t.Context(), h) }()
	_ = child.Process.Kill()
	_ = child.Wait()
	if err := <-ended; err != nil {
		t.Error(err)
	}
}

func TestAReusedIDOrAnotherNamespaceIsNotTheHolder(t *testing.T) {
	earlier, foreign := Of(os.Getpid()), Of(os.Getpid())
	earlier.Started--
	if err := Await(t.Context(), earlier); err != nil {
		t.Error(err)
	}
	foreign.Namespace = "pid:[1]"
	if Await(t.Context(), foreign) == nil {
		t.Error("a holder in another namespace was taken for dead")
	}
}
