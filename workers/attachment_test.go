package workers

import (
	"bytes"
	"context"
	"flag"
	"io"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/runclerk/runclerk/events/wire"
)

func TestInputArrivesOnceHoweverOftenItIsSent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := newAttachment()
		read := make(chan []byte)
		go func() {
			all, _ := io.ReadAll(a)
			read <- all
		}()
		var sent []wire.Feed
		var want []byte
		pieces := rapid.SliceOfN(rapid.SliceOf(rapid.Byte()), 1, 20).Draw(t, "pieces")
		for i, piece := range pieces {
			feed := wire.Feed{Offset: int64(len(want)), Data: piece, End: i == len(pieces)-1}
			sent, want = append(sent, feed), append(want, piece...)
			repeats := rapid.SliceOfN(rapid.SampledFrom(sent), 0, 3).Draw(t, "repeats")
			for _, feed := range append([]wire.Feed{feed}, repeats...) {
				if fed, err := a.feed(context.Background(), feed); fed != wire.FedTaken {
					t.Fatalf("%+v is %q: %v", feed, fed, err)
				}
			}
		}
		if got := <-read; !bytes.Equal(got, want) {
			t.Fatalf("read %q instead of %q", got, want)
		}
	})
}

func TestInputWaitsForTheCommandAndLeavesNoGap(t *testing.T) {
	a := newAttachment()
	if fed, _ := a.feed(t.Context(), wire.Feed{Data: []byte("a")}); fed != wire.FedTaken {
		t.Errorf("the first piece is %q", fed)
	}
	if _, err := a.feed(t.Context(), wire.Feed{Offset: 2, Data: []byte("c")}); !wire.Is(err, wire.Conflict) {
		t.Errorf("a gap gives %v", err)
	}
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	second := wire.Feed{Offset: 1, Data: []byte("b")}
	if fed, _ := a.feed(impatient, second); fed != wire.FedLater {
		t.Errorf("a piece that the command has no room for is %q", fed)
	}
	close(a.over)
	if fed, _ := a.feed(t.Context(), second); fed != wire.FedOver {
		t.Errorf("a piece for a command that has ended is %q", fed)
	}
}

func TestASignalThatIsSentAgainArrivesOnce(t *testing.T) {
	a := newAttachment()
	for _, serial := range []int{1, 1, 2, 1} {
		if err := a.signal(wire.Signal{Serial: serial, Name: wire.SignalInterrupt}); err != nil {
			t.Fatal(err)
		}
	}
	if len(a.Signals) != 2 || <-a.Signals != syscall.SIGINT {
		t.Errorf("two signals became %d", len(a.Signals))
	}
	if err := a.signal(wire.Signal{Serial: 3, Name: "SIGSTOP"}); !wire.Is(err, wire.InvalidRequest) {
		t.Errorf("an unknown signal gives %v", err)
	}
}

// The seed makes a run repeatable. Another can be given with -rapid.seed.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}
