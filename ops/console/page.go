package console

import (
	"cmp"
	"context"
	"errors"
	"html/template"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/display"
	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
	"github.com/runclerk/runclerk/orchestrator/client"
)

const (
	pageRows = 50
	// statusTimeout is shorter than a client's patience, since a person is looking at a blank page.
	statusTimeout = 10 * time.Second
)

func parseTemplates(base string) *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"base":    func() string { return base },
		"label":   label,
		"tone":    tone,
		"clock":   clock,
		"unix":    func(seconds int64) time.Time { return time.Unix(seconds, 0) },
		"zone":    func() string { return time.Now().Format("MST") },
		"ms":      func(ms int64) string { return narrate.Duration(time.Duration(ms) * time.Millisecond) },
		"short":   func(id string) string { return id[max(0, len(id)-8):] },
		"prose":   func(text string) []string { return strings.Split(text, "`") },
		"odd":     func(i int) bool { return i%2 == 1 },
		"diff":    diffLines,
		"clip":    display.Clip,
		"ago":     humanize.Time,
		"comma":   func(n uint64) string { return humanize.Comma(int64(n)) },
		"bytes":   narrate.Bytes[uint64],
		"count":   narrate.Count[int],
		"words":   narrate.Words,
		"asked":   narrate.Asked,
		"texts":   narrate.Texts,
		"verb":    narrate.Verb,
		"detail":  narrate.Detail,
		"outcome": narrate.Outcome,
	}).ParseFS(files, "templates/*.html"))
}

func label(s events.Status) string { return strings.ReplaceAll(string(s), "_", " ") }

// tone returns the class that colours a status.
func tone(s events.Status) string {
	switch s {
	case events.Succeeded:
		return "good"
	case events.Running, events.Queued:
		return "busy"
	case events.AwaitingApproval:
		return "wait"
	case events.Cancelled, events.Rejected:
		return "idle"
	}
	return "bad"
}

// clock leaves out today's date.
func clock(t time.Time) string {
	return strings.TrimPrefix(narrate.Time(t), time.Now().Format(time.DateOnly+" "))
}

// page wraps a handler, and first loads the status: who the visitor is, and what waits for them.
func page(handle func(*visit) error) func(*visit) error {
	return func(v *visit) (err error) {
		if v.status, err = v.askStatus(); err != nil {
			return err
		}
		return handle(v)
	}
}

func (v *visit) askStatus() (wire.Status, error) {
	ctx, cancel := context.WithTimeout(v.r.Context(), statusTimeout)
	defer cancel()
	status, err := client.Call(ctx, v.client, wire.OpStatus, wire.None{})
	if errors.Is(err, context.DeadlineExceeded) {
		err = wire.Errorf(wire.Unavailable, "runclerk does not answer: it may be restarting, and `runclerk status` says how it stands")
	}
	return status, err
}

// A layout is what goes round a page.
type layout struct {
	Name, Title string
	Status      wire.Status
	SignOut     bool
	Body        template.HTML
}

// write sends a page. The templates escape markup. One pass over the whole page then escapes control and direction
// characters, so that no field can be forgotten.
func (v *visit) write(status int, name, title string, data any) {
	var body, whole strings.Builder
	err := v.pages.ExecuteTemplate(&body, name, data)
	if err == nil {
		err = v.pages.ExecuteTemplate(&whole, "layout", layout{name, title, v.status, v.tokens && v.client != nil, template.HTML(body.String())})
	}
	if err != nil {
		slog.Error("drawing a page of the console", "page", name, "error", err)
		http.Error(v.w, "runclerk has a bug in this page: its log has the details", http.StatusInternalServerError)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = io.WriteString(v.w, display.Visible(whole.String(), "\n\t")) // It fails only if the browser has gone.
}

func (v *visit) show(name, title string, data any) error {
	v.write(http.StatusOK, name, title, data)
	return nil
}

func (v *visit) redirect(path string) { http.Redirect(v.w, v.r, v.base+path, http.StatusSeeOther) }

type errorPage struct {
	Title, Message, Back string
}

func (v *visit) fail(err error) {
	failure := wire.AsError(err)
	status, title := http.StatusConflict, "That could not be done"
	switch failure.Code {
	case wire.Unauthorized:
		status, title = http.StatusUnauthorized, "Not signed in"
		if v.tokens {
			v.client = nil
			v.write(status, "sign-in", "Sign in", signInPage{failure.Message, v.destination(), fromElsewhere(v.r)})
			return
		}
	case wire.Forbidden:
		status, title = http.StatusForbidden, "Your token may not do that"
	case wire.NotFound:
		status, title = http.StatusNotFound, "Not found"
	case wire.InvalidRequest:
		status = http.StatusBadRequest
	case wire.RateLimited:
		status = http.StatusTooManyRequests
	case wire.Unavailable, wire.NoWorker:
		status, title = http.StatusServiceUnavailable, "Not available just now"
	case wire.Internal:
		status, title = http.StatusInternalServerError, "Something went wrong"
	}
	back := "/"
	if id := v.r.PathValue("id"); id != "" && v.r.Method == http.MethodPost {
		back = "/executions/" + url.PathEscape(id)
	} else if v.r.PathValue("event") != "" {
		back = "/review"
	}
	v.write(status, "error", title, errorPage{title, failure.Message, back})
}

// number reads a parameter of the URL, which is zero if it is absent.
func (v *visit) number(name string) (int64, error) {
	text := v.r.URL.Query().Get(name)
	n, err := strconv.ParseInt(cmp.Or(text, "0"), 10, 64)
	if err != nil || n < 0 {
		return 0, wire.Errorf(wire.InvalidRequest, "%s must be a whole number, and is %.40q: take it out of the address", name, text)
	}
	return n, nil
}

// linkWith returns this page's address, at its first rows, with pairs of a name and a new value.
func (v *visit) linkWith(pairs ...string) string {
	query := v.r.URL.Query()
	query.Del("before")
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	for name := range query {
		if query.Get(name) == "" {
			query.Del(name)
		}
	}
	return (&url.URL{Path: v.base + v.r.URL.Path, RawQuery: query.Encode()}).String()
}

// A pager links to the other rows of a listing.
type pager struct{ Newest, Older string }

func (v *visit) pager(filter wire.Filter, next uint64) (p pager) {
	if filter.Before > 0 {
		p.Newest = v.linkWith()
	}
	if next > 0 {
		p.Older = v.linkWith("before", strconv.FormatUint(next, 10))
	}
	return p
}
