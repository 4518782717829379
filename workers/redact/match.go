package redact

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
)

const (
	// minLineBytes keeps lines such as "}" of a multi-line secret from being masked everywhere.
	minLineBytes = 8

	gramBytes  = 4
	maxStride  = 16
	filterBits = 14
)

// patterns returns the forms in which secrets may appear.
func patterns(secrets []string) []string {
	var forms []string
	for _, secret := range secrets {
		// Trim the secret, since a shell drops surrounding space such as a file's last newline.
		secret = strings.TrimSpace(secret)
		lf := strings.ReplaceAll(secret, "\r\n", "\n")
		forms = append(forms, secret, lf, strings.ReplaceAll(lf, "\n", "\r\n"))
		for line := range strings.Lines(lf) {
			line = strings.TrimSpace(line)
			if len(line) >= minLineBytes {
				forms = append(forms, line)
			}
		}
	}
	slices.Sort(forms)
	return slices.DeleteFunc(slices.Compact(forms), func(form string) bool { return form == "" })
}

// A span is the place of a match.
type span struct{ start, end int }

// A matcher finds many patterns in one pass that skips most bytes. It samples one gram of four
// bytes in every stride: any pattern that is long enough holds a sampled gram at one of its first
// stride offsets, and those grams are indexed.
type matcher struct {
	byFirst [256][][]byte // all patterns, by their first byte
	longest int
	short   [][]byte // too short for a gram, and searched for one by one
	stride  int
	filter  [1 << filterBits]bool // by hash: whether grams may have an entry
	grams   map[uint32][]gram
}

// A gram is four bytes at an offset in a pattern.
type gram struct {
	pattern []byte
	offset  int
}

func newMatcher(patterns []string) *matcher {
	if len(patterns) == 0 {
		return nil
	}
	m := &matcher{stride: maxStride, grams: map[uint32][]gram{}}
	for _, pattern := range patterns {
		m.longest = max(m.longest, len(pattern))
		if len(pattern) >= gramBytes {
			m.stride = min(m.stride, len(pattern)-gramBytes+1)
		}
	}
	for _, text := range patterns {
		pattern := []byte(text)
		m.byFirst[pattern[0]] = append(m.byFirst[pattern[0]], pattern)
		if len(pattern) < gramBytes {
			m.short = append(m.short, pattern)
			continue
		}
		for offset := range m.stride {
			key := binary.LittleEndian.Uint32(pattern[offset:])
			m.filter[hash(key)] = true
			m.grams[key] = append(m.grams[key], gram{pattern, offset})
		}
	}
	return m
}

func hash(key uint32) uint32 { return key * 0x9e3779b1 >> (32 - filterBits) }

// find appends every match in data, overlapping ones too, in order of their starts.
func (m *matcher) find(spans []span, data []byte) []span {
	for at := m.skip(data, 0); at+gramBytes <= len(data); at = m.skip(data, at+m.stride) {
		for _, g := range m.grams[binary.LittleEndian.Uint32(data[at:])] {
			if start := at - g.offset; start >= 0 && bytes.HasPrefix(data[start:], g.pattern) {
				spans = append(spans, span{start, start + len(g.pattern)})
			}
		}
	}
	for _, pattern := range m.short {
		for from := 0; ; from++ {
			i := bytes.Index(data[from:], pattern)
			if i < 0 {
				break
			}
			from += i
			spans = append(spans, span{from, from + len(pattern)})
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return spans
}

// skip returns the next sampled position that passes the filter, or one past the last gram.
func (m *matcher) skip(data []byte, at int) int {
	for stride := m.stride; at+gramBytes <= len(data); at += stride {
		if m.filter[hash(binary.LittleEndian.Uint32(data[at:at+gramBytes]))] {
			break
		}
	}
	return at
}

// unfinished returns the first position from which the rest of data is a proper prefix of a pattern, or len(data) if
// there is none.
func (m *matcher) unfinished(data []byte) int {
	for at := max(len(data)-m.longest+1, 0); at < len(data); at++ {
		rest := data[at:]
		if len(rest) >= gramBytes && !m.filter[hash(binary.LittleEndian.Uint32(rest))] {
			continue
		}
		for _, pattern := range m.byFirst[rest[0]] {
			if len(pattern) > len(rest) && bytes.HasPrefix(pattern, rest) {
				return at
			}
		}
	}
	return len(data)
}
