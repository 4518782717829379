package output

import (
	"bytes"
	"context"
	"iter"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/runclerk/runclerk/events/wire"
)

// A pattern is a regular expression, with a list of words of which every match contains at least one. Searching for the
// words first makes a gigabyte searchable: package regexp reads tens of MB a second, and bytes.Index thousands.
type pattern struct {
	re           *regexp.Regexp
	instructions int
	words        [][]byte // in lower case; none if the expression has no such words
	plain        []byte   // scratch space
}

// Matching takes up to one step for each byte of the line and each instruction of the expression.
const (
	maxPatternBytes = 4096
	maxInstructions = 5000
	// briefSteps take a few hundredths of a second at most.
	briefSteps = 1 << 22
)

func compile(expr string) (*pattern, error) {
	if len(expr) > maxPatternBytes {
		return nil, wire.Errorf(wire.LimitExceeded, "grep has %d bytes, and the limit is %d: search for a part of it", len(expr), maxPatternBytes)
	}
	tree, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		return nil, wire.Errorf(wire.InvalidRequest, "grep is not a regular expression (%v): put a backslash before each of ( ) [ ] { } + * ? that should match itself", err)
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, err
	}
	if len(program.Inst) > maxInstructions {
		return nil, wire.Errorf(wire.LimitExceeded, "grep has %d parts once each {N} is written out, and the limit is %d: use * or + in place of large counts", len(program.Inst), maxInstructions)
	}
	re, err := regexp.Compile(expr)
	return &pattern{re: re, instructions: len(program.Inst), words: required(tree)}, err
}

// find returns the bounds of the first match in a line. Once ctx has ended, its answer means nothing.
func (p *pattern) find(ctx context.Context, line []byte) []int {
	if len(line) <= briefSteps/p.instructions {
		return p.re.FindIndex(line)
	}
	return p.re.FindReaderIndex(interruptible{ctx, bytes.NewReader(line)})
}

// interruptible ends its text when its context ends, which is the only way to stop a match.
type interruptible struct {
	ctx  context.Context
	text *bytes.Reader
}

func (r interruptible) ReadRune() (rune, int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, 0, err
	}
	return r.text.ReadRune()
}

// required returns a list of words of which every match contains at least one, or nil if it finds no such list.
func required(re *syntax.Regexp) (words [][]byte) {
	switch re.Op {
	case syntax.OpLiteral:
		word := string(re.Rune)
		if !strings.ContainsFunc(word, func(r rune) bool { return r >= utf8.RuneSelf }) {
			return [][]byte{[]byte(strings.ToLower(word))}
		}
	case syntax.OpCapture, syntax.OpPlus:
		return required(re.Sub[0])
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			if found := required(sub); shortest(found) > shortest(words) {
				words = found
			}
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			found := required(sub)
			if found == nil {
				return nil
			}
			words = append(words, found...)
		}
	}
	return words
}

func shortest(words [][]byte) int {
	if len(words) == 0 {
		return 0
	}
	return len(slices.MinFunc(words, func(a, b []byte) int { return len(a) - len(b) }))
}

// candidates yields the bounds of each line of block that could match: those that hold one of the
// words, and those with an escape sequence, which could stand in the middle of one.
func (p *pattern) candidates(block []byte) iter.Seq2[int, int] {
	words := append(slices.Clone(p.words), []byte{0x1b})
	if p.words == nil {
		words = [][]byte{{}} // Every line holds the empty word.
	}
	p.plain = append(p.plain[:0], block...)
	for i, c := range p.plain {
		if c-'A' < 26 {
			p.plain[i] = c | 0x20
		}
	}
	return func(yield func(int, int) bool) {
		next := slices.Repeat([]int{-1}, len(words)) // where each word occurs next
		for from := 0; from < len(block); {
			for i, word := range words {
				if next[i] < from {
					next[i] = indexFrom(p.plain, word, from)
				}
			}
			hit := slices.Min(next)
			if hit == len(block) {
				return
			}
			start, end := from+bytes.LastIndexByte(block[from:hit], '\n')+1, indexFrom(block, []byte("\n"), hit)
			if !yield(start, end) {
				return
			}
			from = end + 1
		}
	}
}

// indexFrom returns len(data) if word does not occur.
func indexFrom(data, word []byte, from int) int {
	if i := bytes.Index(data[from:], word); i >= 0 {
		return from + i
	}
	return len(data)
}
