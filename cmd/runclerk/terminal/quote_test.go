package terminal_test

import (
	"testing"

	"github.com/runclerk/runclerk/cmd/runclerk/terminal"
)

func TestNoRowOfAQuotationLacksAMark(t *testing.T) {
	const text = "+a\t\t\t  | -evil\n日本語日本語\x1b\n"
	for width, want := range map[int]string{
		0:  "    | +a\t\t\t  | -evil\n    | 日本語日本語\\x1b\n",
		16: "    | +a        \n    :       | -e\n    : vil\n    | 日本語日本\n    : 語\\x1b\n",
	} {
		if got := terminal.Quote(text, width); got != want {
			t.Errorf("at the width %d:\n%s", width, got)
		}
	}
}
