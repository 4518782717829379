package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner/justfile"
)

// just runs the recipes of a justfile.
type just struct {
	*project
	explicit string
	mise     *mise

	main    string
	root    *justfile.Module
	sources map[string]*justfile.Source
	visits  int
}

func (*just) about() about { return about{"just", "1.40.0", "https://just.systems"} }

func (*just) equip(*Call) error { return nil }

func isJustfile(name string) bool {
	return strings.EqualFold(name, "justfile") || strings.EqualFold(name, ".justfile")
}

func justfilesIn(w *files.Watch, dir string) []string {
	names, _ := w.List(dir, isJustfile)
	return names
}

func (j *just) find() (string, error) {
	j.main, j.sources = j.explicit, map[string]*justfile.Source{}
	if j.main == "" {
		switch names := justfilesIn(j.watch, j.Root); len(names) {
		case 0:
			return "", nil
		case 1:
			j.main = filepath.Join(j.Root, names[0])
		default:
			return "", fmt.Errorf("the project has several justfiles (%s): keep one", strings.Join(names, ", "))
		}
	}
	return j.main, j.readAll()
}

// readAll reads the justfile and all that it refers to.
func (j *just) readAll() error {
	// A justfile's own folder is where its recipes run, unless that is outside the project.
	j.root = &justfile.Module{Dir: j.Root}
	if files.Within(j.Root, j.main) {
		j.root.Dir = filepath.Dir(j.main)
	}
	err := j.read(j.main, events.RoleDefinition, j.root, nil, map[string]bool{})
	if err == nil && j.files[j.main] == nil {
		return fmt.Errorf("%s does not exist", j.name(j.main))
	}
	return err
}

// read adds a file to a module, with all that it refers to. Chain holds the files that led to
// it, and imported those that the module has already.
func (j *just) read(path string, role events.Role, module *justfile.Module, chain []string, imported map[string]bool) error {
	if j.visits++; j.visits > maxFiles {
		return fmt.Errorf("the justfile has over %d imports and modules", maxFiles)
	}
	if isDir(path) {
		j.watch.Kind(path)
		return nil
	}
	f, err := j.add(path, claim{runner: "just", role: role, referred: true})
	if f == nil || imported[path] || slices.Contains(chain, path) {
		return err // just says what is missing or circular
	}
	imported[path], chain = true, append(slices.Clip(chain), path)
	if j.sources[path] == nil {
		j.sources[path] = justfile.Scan(f.Content)
	}
	if statement := j.sources[path].Unreadable; statement != "" {
		return fmt.Errorf("%s has a statement that runclerk cannot read (%.80s), so it cannot tell what to trust: write the path out as a plain string", j.name(path), statement)
	}
	module.Sources = append(module.Sources, j.sources[path])
	for _, ref := range j.sources[path].References {
		if err := j.follow(ref, role, module, chain, imported); err != nil {
			return err
		}
	}
	return nil
}

func (j *just) follow(ref justfile.Reference, role events.Role, module *justfile.Module, chain []string, imported map[string]bool) error {
	from := chain[len(chain)-1]
	if ref.Expands {
		ref.Path = strings.NewReplacer("${HOME}", j.home, "$HOME/", j.home+"/").Replace(ref.Path)
		if strings.Contains(ref.Path, "$") {
			return fmt.Errorf("%s names a file by a variable (%s), so runclerk cannot tell what to trust: write the path out", j.name(from), ref.Path)
		}
	}
	if ref.Optional {
		role = events.RoleOverride
	}
	if ref.Module == "" {
		return j.read(j.resolve(filepath.Dir(from), ref.Path), role, module, chain, imported)
	}
	for _, path := range j.moduleFiles(filepath.Dir(from), ref) {
		if module.Modules == nil {
			module.Modules = map[string]*justfile.Module{}
		}
		if module.Modules[ref.Module] == nil {
			module.Modules[ref.Module] = &justfile.Module{Dir: filepath.Dir(path), Guessed: ref.Guessed || module.Guessed}
		}
		child := module.Modules[ref.Module]
		child.Private = child.Private || ref.Private
		if err := j.read(path, role, child, chain, map[string]bool{}); err != nil {
			return err
		}
	}
	return nil
}

// moduleFiles returns the files that may be a module's source. Several are an error of just's.
func (j *just) moduleFiles(dir string, ref justfile.Reference) []string {
	var paths []string
	folder := j.resolve(dir, ref.Path)
	if ref.Path == "" {
		folder = filepath.Join(dir, ref.Module)
		if exists, _ := j.watch.Kind(folder + ".just"); exists {
			paths = append(paths, folder+".just")
		}
	} else if !isDir(folder) {
		return []string{folder}
	}
	names, _ := j.watch.List(folder, func(name string) bool { return name == "mod.just" || isJustfile(name) })
	for _, name := range names {
		paths = append(paths, filepath.Join(folder, name))
	}
	return paths
}

func (j *just) locate(ctx context.Context) string {
	// Asking mise costs a process, which only a project with a justfile should pay.
	managed := func() string {
		if j.main == "" {
			return ""
		}
		return j.mise.which(ctx, "just")
	}
	shimmed := false
	program := j.search("just", func(program string) string {
		if filepath.Base(program) != "mise" && program != j.programs["mise"] {
			return program
		}
		shimmed = true
		return managed()
	})
	if program == "" && !shimmed {
		return managed()
	}
	return program
}

func (j *just) list(ctx context.Context, program string) (listing, error) {
	flags := []string{"--justfile", j.name(j.main), "--working-directory", j.name(j.root.Dir)}
	if strings.HasPrefix(flags[1], "-") {
		flags[1], flags[3] = "./"+flags[1], "./"+flags[3]
	}
	if strings.EqualFold(filepath.Ext(j.main), ".md") {
		// Of a Markdown file just reads some code blocks, and it prints which.
		source, err := j.exec(ctx, j.call(j.isSource, slices.Concat([]string{program}, flags, []string{"--dump"})...))
		if err != nil {
			return listing{}, err
		}
		j.sources[j.main] = justfile.Scan(source)
		if err := j.readAll(); err != nil {
			return listing{}, err
		}
	}
	dump, err := j.dump(ctx, slices.Concat([]string{program}, flags, []string{"--dump", "--dump-format", "json"}))
	if err != nil {
		return listing{}, err
	}
	found, err := justfile.List(dump, j.root)
	if err != nil {
		return listing{}, err
	}
	for i := range found.Tasks {
		// --one keeps a surplus word from naming a second recipe, and "--" any word from being a flag.
		t := &found.Tasks[i]
		t.Argv = slices.Concat([]string{"just"}, flags, []string{"--one"})
		if t.Confirm {
			t.Argv = append(t.Argv, "--yes")
		}
		t.Argv = append(t.Argv, "--", t.Name)
	}
	for _, dotenv := range found.Dotenv {
		if err := j.readDotenv(dotenv); err != nil {
			return listing{}, err
		}
	}
	check := func(ctx context.Context, t *trial) error { return j.check(ctx, t, found) }
	return listing{tasks: found.Tasks, check: check, advice: justAdvice}, nil
}

func (j *just) readDotenv(dotenv justfile.Dotenv) error {
	for _, group := range append([][]string{dotenv.Mentioned}, dotenv.Groups...) {
		found := false
		for _, path := range group {
			if isExecutable(path) && slices.Contains(dotenv.Mentioned, path) {
				continue // the command's program, which is source code
			}
			f, err := j.add(path, claim{runner: "just", role: events.RoleData, dotenv: true})
			if err != nil {
				return err
			}
			found = found || f != nil
		}
		if found {
			break
		}
	}
	return nil
}

func (j *just) isSource(f *file) bool { return j.sources[f.path] != nil }

// dump returns just's dump, and proves that it comes from the known files alone: the dump names no
// imports, but it must be the same when nothing else is in sight.
func (j *just) dump(ctx context.Context, argv []string) ([]byte, error) {
	dump, err := j.exec(ctx, j.call(j.isSource, argv...))
	content := j.files[j.main].Content
	if err != nil || !bytes.Contains(content, []byte("import")) && !bytes.Contains(content, []byte("mod")) {
		return dump, err
	}
	alone := j.call(func(f *file) bool { return j.isSource(f) && f.Foreign }, argv...)
	alone.ConfigOnly = true
	for path := range j.sources {
		alone.Pins = append(alone.Pins, j.files[path].pin(path))
	}
	alone.Pins = sortPins(alone.Pins)
	again, err := j.exec(ctx, alone)
	if _, failed := errors.AsType[*ExitError](err); failed || err == nil && !sameDump(dump, again) {
		return nil, errors.New("it reads a file that runclerk cannot find, so the config cannot be trusted: give each import and module a plain path")
	}
	return dump, err
}

// unsteady matches what differs between two dumps of one justfile: the temporary file that just
// makes of Markdown, and a set that an older just prints in random order.
var unsteady = regexp.MustCompile(`"source":"(?:[^"\\]|\\.)*"|"unexports":\[[^\]]*\]`)

func sameDump(a, b []byte) bool {
	return bytes.Equal(unsteady.ReplaceAll(a, nil), unsteady.ReplaceAll(b, nil))
}
