package entrypoints

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// command returns the entry of a tool's own command, which takes more words.
func command(tool, name string, run ...string) Entry {
	return Entry{Name: name, Tool: tool, Run: run, TakesArgs: true}
}

func goCommands(project fs.FS) ([]Entry, error) {
	if !has(project, "go.mod") {
		return nil, nil
	}
	// Only go test takes flags after its packages.
	return []Entry{
		{Name: "build", Tool: "go", Run: []string{"go", "build", "./..."}},
		command("go", "test", "go", "test", "./..."),
		{Name: "vet", Tool: "go", Run: []string{"go", "vet", "./..."}},
	}, nil
}

func cargoCommands(project fs.FS) ([]Entry, error) {
	if !has(project, "Cargo.toml") {
		return nil, nil
	}
	return []Entry{command("cargo", "build", "cargo", "build"), command("cargo", "test", "cargo", "test")}, nil
}

func mavenGoals(project fs.FS) ([]Entry, error) {
	if !has(project, "pom.xml") {
		return nil, nil
	}
	mvn := wrapperOr(project, "mvnw", "mvn")
	return []Entry{command("mvn", "build", mvn, "--batch-mode", "package"), command("mvn", "test", mvn, "--batch-mode", "test")}, nil
}

func gradleTasks(project fs.FS) ([]Entry, error) {
	if !has(project, "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts") {
		return nil, nil
	}
	gradle := wrapperOr(project, "gradlew", "gradle")
	return []Entry{command("gradle", "build", gradle, "build"), command("gradle", "test", gradle, "test")}, nil
}

// wrapperOr prefers the script by which a project pins its tool's version.
func wrapperOr(project fs.FS, wrapper, program string) string {
	if info, err := fs.Stat(project, wrapper); err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0 {
		return "./" + wrapper
	}
	return program
}

// pythonSettings are the files in which a Python project names its tools.
var pythonSettings = []string{"pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "requirements.txt", "requirements-dev.txt", "Pipfile"}

func pythonCommands(project fs.FS) (entries []Entry, err error) {
	var texts []string
	for _, name := range pythonSettings {
		_, text, err := readFirst(project, name)
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	settings := strings.Join(texts, "\n")
	module := func(name, module string, args ...string) Entry {
		return command(module, name, slices.Concat(python(project), []string{"-m", module}, args)...)
	}
	tests, _ := fs.Glob(project, "test*/test_*.py") // The pattern is valid.
	namesPytest := strings.Contains(settings, "pytest") || has(project, "pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py")
	switch {
	case !namesPytest && needOnlyUnittest(project, tests): // Then pytest may well not be installed.
		entries = append(entries, module("test", "unittest", "discover", "-s", path.Dir(tests[0])))
	case namesPytest || len(tests) > 0:
		entries = append(entries, module("test", "pytest"))
	}
	if strings.Contains(settings, "[tool.ruff") || has(project, "ruff.toml", ".ruff.toml") {
		entries = append(entries, module("lint", "ruff", "check"))
	}
	return entries, nil
}

// needOnlyUnittest reports whether there are test files, and all are in one folder and written for the standard library's runner.
func needOnlyUnittest(project fs.FS, tests []string) bool {
	return len(tests) > 0 && !slices.ContainsFunc(tests, func(name string) bool {
		_, text, _ := readFirst(project, name) // One that cannot be read is left to pytest.
		return path.Dir(name) != path.Dir(tests[0]) || !strings.Contains(text, "TestCase") || strings.Contains(text, "pytest")
	})
}

// python returns the words that start Python in the project's own environment.
func python(project fs.FS) []string {
	switch {
	case has(project, "uv.lock"):
		return []string{"uv", "run", "python"}
	case has(project, "poetry.lock"):
		return []string{"poetry", "run", "python"}
	case has(project, "pdm.lock"):
		return []string{"pdm", "run", "python"}
	case has(project, "Pipfile"):
		return []string{"pipenv", "run", "python"}
	case has(project, ".venv/pyvenv.cfg"):
		return []string{".venv/bin/python"}
	case has(project, "venv/pyvenv.cfg"):
		return []string{"venv/bin/python"}
	}
	return []string{"python3"}
}
