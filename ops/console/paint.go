package console

import (
	"fmt"
	"html/template"
	"image/color"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/events/wire"
)

// longestLine is where a line that never ends is broken.
const longestLine = 16 << 10

// A painter turns output into HTML, a line at a time. It obeys colours and emphasis, and writes any
// other escape sequence out, so that output cannot erase or hide what came before it. For the same
// reason a carriage return starts a new line.
type painter [2]streamPainter

// A streamPainter is one stream's part of a painter.
type streamPainter struct {
	pen
	rest     []byte // of a line that has not ended
	returned bool   // a carriage return ended the last line, so a newline next is part of that
}

func (p *painter) paint(passage wire.Passage) screen {
	var lines, rests strings.Builder
	for _, piece := range passage.Pieces {
		p[piece.Stream].add(&lines, piece)
	}
	for stream, e := range p { // A copy, whose pen may change.
		if len(e.rest) > 0 {
			e.draw(&rests, stream, e.rest)
		}
	}
	return screen{Start: passage.Start, Lines: template.HTML(lines.String()), Rest: template.HTML(rests.String())}
}

// add draws the lines that a piece ends. It looks at each byte once, however small the pieces are.
func (e *streamPainter) add(out *strings.Builder, piece wire.Piece) {
	for _, c := range piece.Data {
		switch {
		case c == '\r' && len(e.rest) == 0:
		case c == '\n' && e.returned:
			e.returned = false
		case c == '\r' || c == '\n':
			e.draw(out, piece.Stream, e.rest)
			e.rest, e.returned = e.rest[:0], c == '\r'
		default:
			if len(e.rest) == longestLine {
				end := longestLine - display.PartialRune(e.rest)
				e.draw(out, piece.Stream, e.rest[:end])
				e.rest = e.rest[end:]
			}
			e.rest, e.returned = append(e.rest, c), false
		}
	}
}

// A pen is the state that Select Graphic Rendition sequences set. Colours count from 1; zero is none.
type pen struct {
	foreground, background       int
	bold, dim, italic, underline bool
}

// styling also matches Erase in Line, which many programs send after each colour.
var styling = lazy.Regexp(`\x1b\[([0-9;:]*)([mK])`)

func (p *pen) draw(out *strings.Builder, stream int, line []byte) {
	if stream == frame.Stderr {
		out.WriteString(`<span class="stderr">`)
		defer out.WriteString("</span>")
	}
	done := 0
	for _, at := range styling().FindAllSubmatchIndex(line, -1) {
		p.write(out, line[done:at[0]])
		done = at[1]
		if line[at[4]] == 'm' {
			p.set(strings.Split(string(line[at[2]:at[3]]), ";"))
		}
	}
	p.write(out, line[done:])
	out.WriteByte('\n')
}

func (p *pen) write(out *strings.Builder, data []byte) {
	text := template.HTMLEscapeString(display.Visible(string(data), "\t"))
	if *p == (pen{}) || text == "" {
		out.WriteString(text)
		return
	}
	var classes []string
	if p.background > 0 { // The style sheet then picks the text colour, so that it always differs from the background.
		classes = append(classes, fmt.Sprint("paper c", p.background-1))
	} else if p.foreground > 0 {
		classes = append(classes, fmt.Sprint("ink c", p.foreground-1))
	}
	for i, on := range []bool{p.bold, p.dim, p.italic, p.underline} {
		if on {
			classes = append(classes, [...]string{"bold", "dim", "italic", "underline"}[i])
		}
	}
	fmt.Fprintf(out, `<span class="%s">%s</span>`, strings.Join(classes, " "), text)
}

func (p *pen) set(codes []string) {
	for len(codes) > 0 {
		first, parts, joined := strings.Cut(codes[0], ":")
		codes = codes[1:]
		switch n := int(octet(first)); {
		case n == 0:
			*p = pen{}
		case n <= 4:
			*[...]*bool{&p.bold, &p.dim, &p.italic, &p.underline}[n-1] = true
		case n == 22:
			p.bold, p.dim = false, false
		case n == 23:
			p.italic = false
		case n == 24:
			p.underline = false
		case n == 38 || n == 48 || n == 58:
			colour, rest := extended(codes)
			if joined {
				colour, _ = extended(strings.Split(strings.Replace(parts, "::", ":", 1), ":"))
			} else {
				codes = rest
			}
			p.colour(n/10, colour)
		case n == 39 || n == 49:
			p.colour(n/10, 0)
		case n < 50:
			p.colour(n/10, n%10+1)
		case n >= 90 && n%10 < 8:
			p.colour(n/10-6, n%10+9)
		}
	}
}

// colour sets the foreground for the codes in the thirties, and the background for those in the forties.
func (p *pen) colour(tens, colour int) {
	switch tens {
	case 3:
		p.foreground = colour
	case 4:
		p.background = colour
	}
}

// extended returns the nearest of the sixteen colours: the content policy allows no inline styles.
func extended(codes []string) (colour int, rest []string) {
	switch {
	case len(codes) >= 2 && codes[0] == "5":
		return int(ansi.Convert16(ansi.IndexedColor(octet(codes[1])))) + 1, codes[2:]
	case len(codes) >= 4 && codes[0] == "2":
		return int(ansi.Convert16(color.RGBA{octet(codes[1]), octet(codes[2]), octet(codes[3]), 255})) + 1, codes[4:]
	}
	return 0, nil
}

func octet(digits string) uint8 {
	n, _ := strconv.ParseUint(digits, 10, 8) // No digits mean zero, and too many 255.
	return uint8(n)
}
