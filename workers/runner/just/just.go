package just

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runclerk/runclerk/events"
	"github.com/runclerk/runclerk/events/lazy"
	"github.com/runclerk/runclerk/workers/files"
	"github.com/runclerk/runclerk/workers/runner"
	"github.com/runclerk/runclerk/workers/runner/just/justfile"
)

// just runs the recipes of a justfile.
type just struct {
	project *runner.Project

	main    string
	root    *justfile.Module
	sources map[string]*justfile.Source // by path
	visits  int                         // the imports and modules followed so far
}

// Prepare adds nothing: just needs only its program.
func (*just) Prepare(*runner.Call) error { return nil }

func (j *just) Find() (string, error) {
	j.main, j.sources = j.project.Chosen(Name), map[string]*justfile.Source{}
	if j.main == "" {
		switch names := justfilesIn(j.project.Watch, j.project.Root); len(names) {
		case 0:
			return "", nil
		case 1:
			j.main = filepath.Join(j.project.Root, names[0])
		default:
			return "", fmt.Errorf("the project has several justfiles (%s): keep one", strings.Join(names, ", "))
		}
	}
	return j.main, j.readAll()
}

// readAll reads the justfile and all that it refers to.
func (j *just) readAll() error {
	// A justfile's own folder is where its recipes run, unless that is outside the project.
	j.root = &justfile.Module{Dir: j.project.Root}
	if files.Within(j.project.Root, j.main) {
		j.root.Dir = filepath.Dir(j.main)
	}
	err := j.read(j.main, events.RoleDefinition, j.root, nil, map[string]bool{})
	if err == nil && j.project.Files[j.main] == nil {
		return fmt.Errorf("%s does not exist", j.project.Name(j.main))
	}
	return err
}

// read adds a file to a module, with all that it refers to. Chain holds the files that led to
// it, and imported those that the module has already.
func (j *just) read(path string, role events.FileRole, module *justfile.Module, chain []string, imported map[string]bool) error {
	j.visits++
	if j.visits > runner.MaxFiles {
		return fmt.Errorf("the justfile has over %d imports and modules", runner.MaxFiles)
	}
	if files.IsDir(path) {
		j.project.Watch.Kind(path)
		return nil
	}
	f, err := j.project.Add(path, runner.Use{Runner: Name, Role: role, Referred: true})
	if f == nil || imported[path] || slices.Contains(chain, path) {
		return err // just says what is missing or circular
	}
	imported[path], chain = true, append(slices.Clip(chain), path)
	if j.sources[path] == nil {
		j.sources[path] = justfile.Scan(f.Content)
	}
	if statement := j.sources[path].Unreadable; statement != "" {
		return fmt.Errorf("%s has a statement that runclerk cannot read (%.80s), so it cannot tell what to trust: write the path out as a plain string", j.project.Name(path), statement)
	}
	module.Sources = append(module.Sources, j.sources[path])
	for _, ref := range j.sources[path].References {
		if err := j.follow(ref, role, module, chain, imported); err != nil {
			return err
		}
	}
	return nil
}

func (j *just) follow(ref justfile.Reference, role events.FileRole, module *justfile.Module, chain []string, imported map[string]bool) error {
	from := chain[len(chain)-1]
	if ref.Expands {
		ref.Path = strings.NewReplacer("${HOME}", j.project.Home, "$HOME/", j.project.Home+"/").Replace(ref.Path)
		if strings.Contains(ref.Path, "$") {
			return fmt.Errorf("%s names a file by a variable (%s), so runclerk cannot tell what to trust: write the path out", j.project.Name(from), ref.Path)
		}
	}
	if ref.Optional {
		role = events.RoleOverride
	}
	if ref.Module == "" {
		return j.read(j.project.Resolve(filepath.Dir(from), ref.Path), role, module, chain, imported)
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
	folder := j.project.Resolve(dir, ref.Path)
	if ref.Path == "" {
		folder = filepath.Join(dir, ref.Module)
		if exists, _ := j.project.Watch.Kind(folder + ".just"); exists {
			paths = append(paths, folder+".just")
		}
	} else if !files.IsDir(folder) {
		return []string{folder}
	}
	names, _ := j.project.Watch.List(folder, func(name string) bool { return name == "mod.just" || isJustfile(name) })
	for _, name := range names {
		paths = append(paths, filepath.Join(folder, name))
	}
	return paths
}

func (j *just) List(ctx context.Context, program string) (runner.Listing, error) {
	flags := []string{"--justfile", j.project.Name(j.main), "--working-directory", j.project.Name(j.root.Dir)}
	if strings.HasPrefix(flags[1], "-") {
		flags[1], flags[3] = "./"+flags[1], "./"+flags[3]
	}
	if strings.EqualFold(filepath.Ext(j.main), ".md") {
		// Of a Markdown file just reads some code blocks, and it prints which.
		source, err := j.project.Ask(ctx, j.project.Call(j.isSource, slices.Concat([]string{program}, flags, []string{"--dump"})...))
		if err != nil {
			return runner.Listing{}, err
		}
		j.sources[j.main] = justfile.Scan(source)
		if err := j.readAll(); err != nil {
			return runner.Listing{}, err
		}
	}
	dump, err := j.dump(ctx, slices.Concat([]string{program}, flags, []string{"--dump", "--dump-format", "json"}))
	if err != nil {
		return runner.Listing{}, err
	}
	found, err := justfile.List(dump, j.root)
	if err != nil {
		return runner.Listing{}, err
	}
	for i := range found.Tasks {
		// --one keeps a surplus word from naming a second recipe, and "--" any word from being a flag.
		t := &found.Tasks[i]
		t.Argv = slices.Concat([]string{Name}, flags, []string{"--one"})
		if t.Confirm {
			t.Argv = append(t.Argv, "--yes")
		}
		t.Argv = append(t.Argv, "--", t.Name)
	}
	for _, dotenv := range found.Dotenv {
		if err := j.readDotenv(dotenv); err != nil {
			return runner.Listing{}, err
		}
	}
	check := func(ctx context.Context, t *runner.Trial) error { return j.check(ctx, t, found) }
	return runner.Listing{Tasks: found.Tasks, Check: check, Advice: advice}, nil
}

func (j *just) readDotenv(dotenv justfile.Dotenv) error {
	for _, group := range append([][]string{dotenv.Mentioned}, dotenv.Groups...) {
		found := false
		for _, path := range group {
			if files.IsExecutable(path) && slices.Contains(dotenv.Mentioned, path) {
				continue // the command's program, which is source code
			}
			f, err := j.project.Add(path, runner.Use{Runner: Name, Role: events.RoleData, Dotenv: true})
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

func (j *just) isSource(f *runner.FoundFile) bool { return j.sources[f.FoundAt] != nil }

// dump returns just's dump, and checks that it comes from the known files alone. The dump does not name its imports, so
// we dump again with every other file hidden and compare.
func (j *just) dump(ctx context.Context, argv []string) ([]byte, error) {
	dump, err := j.project.Ask(ctx, j.project.Call(j.isSource, argv...))
	content := j.project.Files[j.main].Content
	if err != nil || !bytes.Contains(content, []byte("import")) && !bytes.Contains(content, []byte("mod")) {
		return dump, err
	}
	alone := j.project.Call(func(f *runner.FoundFile) bool { return j.isSource(f) && f.Foreign }, argv...)
	alone.ConfigOnly = true
	for path := range j.sources {
		alone.Pins = append(alone.Pins, j.project.Files[path].Pin(path))
	}
	alone.Pins = runner.SortPins(alone.Pins)
	again, err := j.project.Ask(ctx, alone)
	if _, failed := errors.AsType[*runner.ExitError](err); failed || err == nil && !sameDump(dump, again) {
		return nil, errors.New("it reads a file that runclerk cannot find, so the config cannot be trusted: give each import and module a plain path")
	}
	return dump, err
}

// unsteady matches what differs between two dumps of one justfile: the temporary file that just
// makes of Markdown, and a set that an older just prints in random order.
var unsteady = lazy.Regexp(`"source":"(?:[^"\\]|\\.)*"|"unexports":\[[^\]]*\]`)

func sameDump(a, b []byte) bool {
	return bytes.Equal(unsteady().ReplaceAll(a, nil), unsteady().ReplaceAll(b, nil))
}
