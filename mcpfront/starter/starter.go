// Package starter writes a first justfile for a project. It never overwrites one, and what it
// writes is not trusted.
package starter

import (
	"bytes"
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/runclerk/runclerk/events/wire"
	"github.com/runclerk/runclerk/workers/files"
)

//go:embed templates
var templates embed.FS

// types lists the built-in templates, each with the file that marks such a project.
var types = []struct{ name, marker string }{{"rust", "Cargo.toml"}, {"go", "go.mod"}, {"vite-react", "package.json"}}

// Options choose the template. The first that is set counts, in the order of the fields.
type Options struct {
	TemplateFile string // must lie inside the project, since an agent may have named it
	OwnTemplate  string // set by the person, so it may lie anywhere
	Type         string // if this too is empty, the project's files decide
}

// Write creates the justfile in dir, which is free of symlinks, and returns its path.
func Write(dir string, opts Options) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	for _, entry := range entries {
		if strings.EqualFold(strings.TrimPrefix(entry.Name(), "."), "justfile") {
			return "", wire.Errorf(wire.Conflict, "%s exists already, and init never overwrites: add [group('allow-agent')] above each recipe that agents may run", filepath.Join(dir, entry.Name()))
		}
	}
	content, err := template(dir, opts)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "justfile")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return "", err
	}
	_, err = file.Write(content)
	return path, errors.Join(err, file.Close())
}

func template(dir string, opts Options) ([]byte, error) {
	for i, name := range []string{opts.TemplateFile, opts.OwnTemplate} {
		if name == "" {
			continue
		}
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		name = files.Real(filepath.Clean(name))
		if i == 0 && !files.Within(dir, name) {
			return nil, wire.Errorf(wire.InvalidRequest, "the template %s lies outside the project %s, once symlinks are resolved: copy it in", opts.TemplateFile, dir)
		}
		content, _, err := new(files.Watch).Read(name)
		if err != nil {
			return nil, wire.Errorf(wire.InvalidRequest, "the template cannot be read: %v", err)
		}
		// Listing the result would quote it, so this must not be a way to read the project's other files.
		if i == 0 && !strings.Contains(strings.ToLower(filepath.Base(name)), "just") && !bytes.Contains(content, []byte("allow-agent")) {
			return nil, wire.Errorf(wire.InvalidRequest, "the template %s does not look like a justfile: give it a name that ends in .just", opts.TemplateFile)
		}
		return content, nil
	}
	for _, t := range types {
		if _, err := os.Stat(filepath.Join(dir, t.marker)); opts.Type == t.name || opts.Type == "" && err == nil {
			return fs.ReadFile(templates, "templates/"+t.name+".just")
		}
	}
	if opts.Type == "" {
		return nil, wire.Errorf(wire.InvalidRequest, "%s has no Cargo.toml, go.mod or package.json to tell its type by: name one of rust, vite-react and go, or a template file", dir)
	}
	return nil, wire.Errorf(wire.InvalidRequest, "there is no project type %.40q: the types are rust, vite-react and go", opts.Type)
}
