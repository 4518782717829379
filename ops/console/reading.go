package console

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/ops/narrate"
)

// A reviewView is a review of an execution or of config, as a page lays it out.
type reviewView struct {
	narrate.Review
	Address string // of its page
	// Version ties further pages, and the decision, to what was shown: it is the base of an
	// execution's review, or the digest of config.
	Version string
	// All is set on the pages that show, one after another, all that the review leaves out.
	All bool
}

// Parts returns the review's sections, with its files last.
func (r reviewView) Parts() []narrate.Section {
	return slices.DeleteFunc(append(slices.Clone(r.Sections), r.Files), narrate.Section.Empty)
}

// Link returns the address that shows the change to one file, or with no path, all that the review leaves out.
func (r reviewView) Link(path string) string {
	return r.Address + "/rest?" + url.Values{"version": {r.Version}, "path": {path}}.Encode()
}

// A restPage is one page of what a review leaves out. The last has the review's buttons.
type restPage struct {
	reviewView
	Decision string // "approve" or "trust"
	Path     string
	Items    []narrate.Item
	Next     string
}

func (v *visit) showRest(reviewPath, decision string, read func(reading wire.Reading, version string) (wire.Page, error)) error {
	file, err := v.number("file")
	if err != nil {
		return err
	}
	part, err := v.number("part")
	if err != nil {
		return err
	}
	path, version := v.r.URL.Query().Get("path"), v.r.URL.Query().Get("version")
	// Deciding on the last page claims that every page was shown. So these pages need a POST, which only the review's
	// own buttons can send. A link could lead straight to the last one.
	if path == "" && v.r.Method != http.MethodPost {
		v.redirect(reviewPath)
		return nil
	}
	page, err := read(wire.Reading{Path: path, From: wire.Position{File: int(file), Part: int(part)}}, version)
	if err != nil {
		return err
	}
	p := restPage{
		reviewView: reviewView{Address: v.base + reviewPath, Version: version, All: path == ""},
		Decision:   decision, Path: path, Items: narrate.Files(page.Files),
	}
	if page.Next != nil {
		p.Next = v.linkWith("file", strconv.Itoa(page.Next.File), "part", strconv.Itoa(page.Next.Part))
	}
	return v.show("rest", "The rest of the review", p)
}

type diffLine struct{ Class, Text string }

func diffLines(diff string) (lines []diffLine) {
	classes := map[byte]string{'+': "added", '-': "removed", '@': "hunk"}
	for line := range strings.Lines(diff) {
		lines = append(lines, diffLine{classes[line[0]], strings.TrimSuffix(line, "\n")})
	}
	return lines
}
