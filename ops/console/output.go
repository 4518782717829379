package console

import (
	"encoding/json"
	"fmt"
	"html/template"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/runclerk/runclerk/events/frame"
	"github.com/runclerk/runclerk/events/wire"
)

// screenBytes is how much output a page takes at once.
const screenBytes = 64 << 10

// A screen is output as the script gets it.
type screen struct {
	Start int64         `json:"start"` // how many bytes lie before it
	Lines template.HTML `json:"lines"`
	Rest  template.HTML `json:"rest"` // lines that have not ended, and will be sent again
	// More is set if it goes on from the last one, and does not replace that.
	More bool `json:"more,omitempty"`
}

func (v *visit) screen(read wire.ReadPassage) (screen, error) {
	read.Bytes = screenBytes
	passage, err := call(v, wire.OpPassage, read)
	return new(painter).paint(passage), err
}

// output answers with what precedes an offset, or a moment of the replay.
func (v *visit) output() (err error) {
	read := wire.ReadPassage{ID: v.r.PathValue("id")}
	if read.Before, err = v.number("before"); err != nil {
		return err
	}
	until, err := v.number("until")
	if err != nil {
		return err
	} else if until > 0 {
		read.Until = time.UnixMilli(until)
	}
	s, err := v.screen(read)
	if err == nil {
		v.w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(v.w).Encode(s) // It fails only if the browser has gone.
	}
	return err
}

// download sends the exact bytes of one stream, or of both.
func (v *visit) download() error {
	view, err := v.client.Look(v.r.Context(), wire.Look{ID: v.r.PathValue("id")})
	if err != nil {
		return err
	}
	id, only := view.Execution.ID, v.r.URL.Query().Get("stream")
	name := id + ".log"
	if only == "stdout" || only == "stderr" {
		name = id + "." + only + ".log"
	} else if only != "" {
		return wire.Errorf(wire.InvalidRequest, "stream must be stdout or stderr, and is %.40q", only)
	}
	header, begun := v.w.Header(), false
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Disposition", fmt.Sprintf("attachment; filename=%q", name))
	err = v.client.Output(v.r.Context(), id, false, func(chunk frame.Chunk) error {
		if only != "" && only != frame.StreamName(chunk.Stream) {
			return nil
		}
		begun = true
		return v.send(chunk.Data)
	}, nil)
	if err != nil && begun {
		panic(http.ErrAbortHandler) // Only a broken connection tells the browser that the file is not whole.
	} else if err != nil {
		header.Del("Content-Disposition")
	}
	return err
}

// A search holds the lines of the whole output that contain some text, in any letter case.
type search struct {
	Text    string
	Matches []match
	More    string // the link to further matches
}

type match struct {
	Stream, Line         string
	Before, Found, After string
}

func (v *visit) search(id, text string) (*search, error) {
	s := &search{Text: text}
	from, err := wire.ParseCursor(v.r.URL.Query().Get("from"))
	if err != nil {
		return s, err
	}
	pattern, err := regexp.Compile("(?i)" + regexp.QuoteMeta(text))
	if err != nil {
		return s, err
	}
	view, err := v.client.Look(v.r.Context(), wire.Look{ID: id, Grep: pattern.String(), From: from, Bytes: screenBytes / 2})
	if err != nil {
		return s, err
	} else if view.OutputError != nil {
		return s, view.OutputError
	}
	for stream, found := range view.Output {
		for entry := range strings.Lines(string(found.Head)) {
			m := match{Stream: frame.StreamName(stream)}
			m.Line, m.Before, _ = strings.Cut(strings.TrimSuffix(entry, "\n"), ":")
			if at := pattern.FindStringIndex(m.Before); at != nil {
				m.Before, m.Found, m.After = m.Before[:at[0]], m.Before[at[0]:at[1]], m.Before[at[1]:]
			}
			s.Matches = append(s.Matches, m)
		}
	}
	if view.Next.Offset != view.Size && view.Next != from {
		s.More = v.linkWith("from", view.Next.String())
	}
	return s, nil
}
