package blobs

import (
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"math/bits"
	"strconv"
	"strings"
	"sync"
)

// A label is the information in a message's subject. The stream's list of subjects therefore gives each actor's total,
// without reading any message or keeping a separate count:
//
//	blobs.PROJECT.KIND-ACTOR-CHARGE    the names in hex, and the charge in bytes
//	blobs.PROJECT.KIND                 as the first version stored it, charged to nobody
type label struct {
	project string
	kind    kind
	actor   string
	charge  int64
}

type kind string

const (
	packKind kind = "pack"
	useKind  kind = "use"
)

func newLabel(project string, kind kind, actor string, bytes int) label {
	// Rounding up, by a sixteenth at most, keeps the subjects few. The least charge covers the store's own overhead.
	const leastStep = 512
	step := max(leastStep, 1<<bits.Len(uint(bytes))>>5)
	return label{project, kind, actor, int64((bytes/step + 1) * step)}
}

func projectSubject(project string) string { return subjectRoot + hex.EncodeToString([]byte(project)) }

func (l label) subject() string {
	if l.charge == 0 {
		return projectSubject(l.project) + "." + string(l.kind)
	}
	return fmt.Sprintf("%s.%s-%x-%d", projectSubject(l.project), l.kind, l.actor, l.charge)
}

// parseLabel leaves empty whatever the subject does not say.
func parseLabel(subject string) label {
	project, rest, _ := strings.Cut(strings.TrimPrefix(subject, subjectRoot), ".")
	kindName, rest, _ := strings.Cut(rest, "-")
	actor, charge, _ := strings.Cut(rest, "-")
	projectName, _ := hex.DecodeString(project)
	actorName, _ := hex.DecodeString(actor)
	bytes, _ := strconv.ParseInt(charge, 10, 64)
	return label{string(projectName), kind(kindName), string(actorName), bytes}
}

// An account is what one actor has stored. The store's lock guards its fields.
type account struct {
	total    int64
	projects map[string]int64
	// latest is the snapshot that the actor offered last. Making room for an upload must not delete that upload.
	latest snapshotOf

	admitting sync.Mutex // held from checking the quota until the charge is made
}

// account returns an actor's account. The caller holds the lock.
func (s *Store) account(actor string) *account {
	if s.accounts[actor] == nil {
		s.accounts[actor] = &account{projects: map[string]int64{}}
	}
	return s.accounts[actor]
}

// loadAccounts reads the totals, once. Nothing is stored or deleted before that.
func (s *Store) loadAccounts(ctx context.Context) error {
	s.loading.Lock()
	defer s.loading.Unlock()
	if s.loaded {
		return nil
	}
	subjects, err := s.stream.Subjects(ctx, subjectRoot+">")
	if err != nil {
		return err
	}
	for subject, count := range subjects {
		s.charge(parseLabel(subject), int64(count))
	}
	s.loaded = true
	return nil
}

// charge counts messages of a label as stored, or with a negative count as deleted.
func (s *Store) charge(l label, count int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.account(l.actor)
	a.total += l.charge * count
	a.projects[l.project] += l.charge * count
	if a.projects[l.project] == 0 {
		delete(a.projects, l.project)
	}
}

// Usage returns how many bytes each actor has stored. It leaves out those that have none.
func (s *Store) Usage(ctx context.Context) (map[string]int64, error) {
	if err := s.loadAccounts(ctx); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	usage := map[string]int64{}
	for actor, a := range s.accounts {
		usage[actor] = a.total
	}
	maps.DeleteFunc(usage, func(_ string, bytes int64) bool { return bytes == 0 })
	return usage, nil
}
