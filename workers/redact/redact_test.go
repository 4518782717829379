package redact

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

const key = "-----BEGIN KEY-----\nMIIEvQIBADANBg\nkqhkiG9w0BAQEF\nab==\n-----END KEY-----\n"

// In want, # stands for the mask.
var cases = []struct {
	name, secrets, in, want string // secrets are separated by |
}{
	{"none", "", "plain text", "plain text"},
	{"blank", " \n", "a b\n", "a b\n"},
	{"whole", "hunter2", "hunter2 is hunter2", "# is #"},
	{"adjacent", "hunter2", "hunter2hunter2", "##"},
	{"false start", "hunter2", "hunhunter2 hunter", "hun# hunter"},
	{"overlapping", "abcdef|defghi", "-abcdefghi-", "-#-"},
	{"overlapping itself", "abab", "-ababab-", "-#-"},
	{"one inside another", "token|my-token-2", "my-token-2 my-token-3 my-token", "# my-#-3 my-#"},
	{"one begins another", "token|token-2", "token-2 token-", "# #-"},
	{"short", "x|yy|a long enough secret", "x yyy a long enough secret", "# # #"},
	{"not ASCII", "pässwört", "pässwört pässwort", "# pässwort"},
	{"last newline", "hunter2\n", "[hunter2]", "[#]"},
	{"lines", key, "<" + key + ">", "<#\n>"},
	{"lines with CRLF", key, strings.ReplaceAll(key, "\n", "\r\n"), "#\r\n"},
	{"lines without their CRs", strings.ReplaceAll(key, "\n", "\r\n"), key, "#\n"},
	{"lines apart", key, "> MIIEvQIBADANBg\n> kqhkiG9w0BAQEF\n> ab==\n", "> #\n> #\n> ab==\n"},
}

func through(t *testing.T, secrets []string, writes ...[]byte) string {
	t.Helper()
	var out strings.Builder
	w := NewWriter(&out, secrets)
	for _, p := range writes {
		if n, err := w.Write(p); n != len(p) || err != nil {
			t.Fatalf("Write(%q) = %d, %v", p, n, err)
		}
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestMasksAtEveryCut(t *testing.T) {
	for _, tt := range cases {
		t.Run(tt.name, func(t *testing.T) {
			secrets, in, want := strings.Split(tt.secrets, "|"), []byte(tt.in), strings.ReplaceAll(tt.want, "#", Mask)
			if got := String(tt.in, secrets); got != want {
				t.Errorf("as a string: got %q, want %q", got, want)
			}
			if got := through(t, secrets, slices.Collect(slices.Chunk(in, 1))...); got != want {
				t.Errorf("a byte at a time: got %q, want %q", got, want)
			}
			for cut := range in {
				if got := through(t, secrets, in[:cut], in[cut:]); got != want {
					t.Errorf("cut at %d: got %q, want %q", cut, got, want)
				}
			}
		})
	}
}

func TestHoldsBackOnlyWhatMayBecomeASecret(t *testing.T) {
	var out strings.Builder
	w := NewWriter(&out, []string{"hunter2"})
	for _, step := range [][2]string{{"name? ", "name? "}, {"a hunt", "a "}, {"ing h", "hunting "}, {"unter2", Mask}} {
		out.Reset()
		fmt.Fprint(w, step[0])
		if out.String() != step[1] {
			t.Errorf("after %q: got %q, want %q", step[0], out.String(), step[1])
		}
	}
}

func TestReportsWriteErrors(t *testing.T) {
	r, closed := io.Pipe()
	r.Close()
	w := NewWriter(closed, []string{"hunter2"})
	if _, err := w.Write([]byte("a hunt")); !errors.Is(err, io.ErrClosedPipe) || !errors.Is(w.Flush(), io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

// naive masks by trying every pattern at every position.
func naive(text string, patterns []string) string {
	var out strings.Builder
	done := 0
	for i := range len(text) {
		for _, pattern := range patterns {
			if strings.HasPrefix(text[i:], pattern) {
				if i >= done {
					out.WriteString(Mask)
				}
				done = max(done, i+len(pattern))
			}
		}
		if i >= done {
			out.WriteByte(text[i])
		}
	}
	return out.String()
}

func FuzzWriter(f *testing.F) {
	for i, tt := range cases {
		f.Add(tt.secrets, tt.in, uint8(i))
	}
	f.Fuzz(func(t *testing.T, list, in string, size uint8) {
		secrets := strings.Split(list, "|")
		got := through(t, secrets, slices.Collect(slices.Chunk([]byte(in), int(size)+1))...)
		if want := naive(in, patterns(secrets)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func BenchmarkTwentySecrets(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	secrets := []string{key, "postgres://app:5f2c9e1d@db.example/shop"}
	for len(secrets) < 19 {
		secrets = append(secrets, fmt.Sprintf("%s%x%x", []string{"ghp_", "sk-", ""}[len(secrets)%3], random.Uint64(), random.Uint64()))
	}
	var log []byte
	for line := 0; len(log) < 4<<20; line++ {
		log = fmt.Appendf(log, "2026-01-02T15:04:05.%03dZ INFO request=%x GET /api/orders/%d from postgres://db.example\n--- PASS: TestOrder/case_%d (0.01s)\n",
			line%1000, random.Uint64(), random.IntN(1e6), line)
		if line%500 == 0 {
			log = append(log, secrets[line/500%len(secrets)]...)
		}
	}
	// The shortest secret sets the stride, and four bytes is the worst case.
	for _, shortest := range []string{"correct horse battery", "hunter22", "1234"} {
		for _, size := range []int{128, 32 << 10} {
			b.Run(fmt.Sprintf("shortest=%d/write=%d", len(shortest), size), func(b *testing.B) {
				w := NewWriter(io.Discard, append(secrets, shortest))
				b.SetBytes(int64(len(log)))
				for b.Loop() {
					for p := range slices.Chunk(log, size) {
						if _, err := w.Write(p); err != nil {
							b.Fatal(err)
						}
					}
				}
			})
		}
	}
}
