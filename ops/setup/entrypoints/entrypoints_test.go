package entrypoints

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

type files map[string]string

func (f files) fs() fstest.MapFS {
	project := fstest.MapFS{}
	for name, text := range f {
		project[name] = &fstest.MapFile{Data: []byte(text), Mode: 0o755}
	}
	return project
}

func describe(entries []Entry) (lines []string) {
	for _, e := range entries {
		line := e.Name + " = " + strings.Join(e.Run, " ")
		if e.TakesArgs {
			line += " ..."
		}
		if e.Confirms {
			line += " (asks)"
		}
		if e.Description != "" {
			line += " # " + e.Description
		}
		lines = append(lines, line)
	}
	return lines
}

const sampleMakefile = `CC := gcc
URL = http://example.test
$(shell touch ran)
.PHONY: build unit \
	docs ghost
##@ Building
build: main.o ## Compile it
	$(CC) -o app main.o
	lint: this is a recipe
main.o: main.c
%.o: %.c
## unit: Run the unit tests
.PHONY: unit
unit::
	./app
define help
check: inside a variable
endef
$(BIN) extra: build
docs clean:
	rm -f app
-flag: ## It would be read as an option
`

func TestFind(t *testing.T) {
	fromMakefile := []string{"build = make build # Compile it", "unit = make unit # Run the unit tests", "docs = make docs", "clean = make clean"}
	scripts := `"scripts": {"test": "vitest", "pretest": "x", "prettier": "prettier .", "postinstall": "x", "//": ["a note"], "--eval": "x"}`
	for name, c := range map[string]struct {
		project files
		want    []string
	}{
		"nothing":                {files{"README.md": ""}, nil},
		"make":                   {files{"Makefile": sampleMakefile}, fromMakefile},
		"make, saved on Windows": {files{"makefile": "\uFEFF" + strings.ReplaceAll(sampleMakefile, "\n", "\r\n")}, fromMakefile},
		"make's own first file":  {files{"GNUmakefile": "test:\n", "Makefile": "build:\n"}, []string{"test = make test"}},
		"npm": {
			files{"package.json": "{" + scripts + "}"},
			[]string{"prettier = npm run prettier -- ... # prettier .", "test = npm run test -- ... # vitest"},
		},
		"a manager by its lockfile": {
			files{"package.json": `{"scripts": {"test": "a\n\u001b[31mb"}}`, "pnpm-lock.yaml": ""}, []string{"test = pnpm run test ... # a b"},
		},
		"a declared manager": {
			files{"package.json": `{"packageManager": "yarn@4.1.0", "scripts": {"test": ""}}`, "pnpm-lock.yaml": ""}, []string{"test = yarn run test ..."},
		},
		"Taskfile": {
			files{"Taskfile.dist.yaml": "tasks:\n  a: echo\n  b: [echo]\n  db:drop: {prompt: Sure, desc: Drop it}\n  hidden: {internal: true}\n  'run:*': echo\n"},
			[]string{"a = task --exit-code a", "b = task --exit-code b", "db:drop = task --exit-code --yes db:drop (asks) # Drop it"},
		},
		"Go":     {files{"go.mod": ""}, []string{"build = go build ./...", "test = go test ./... ...", "vet = go vet ./..."}},
		"Cargo":  {files{"Cargo.toml": ""}, []string{"build = cargo build ...", "test = cargo test ..."}},
		"Maven":  {files{"pom.xml": ""}, []string{"build = mvn --batch-mode package ...", "test = mvn --batch-mode test ..."}},
		"Gradle": {files{"build.gradle.kts": "", "gradlew": ""}, []string{"build = ./gradlew build ...", "test = ./gradlew test ..."}},
		"Python": {files{"tests/test_a.py": ""}, []string{"test = python3 -m pytest ..."}},
		"Python with unittest": {
			files{"tests/test_a.py": "class A(unittest.TestCase): pass"},
			[]string{"test = python3 -m unittest discover -s tests ..."},
		},
		"Python with uv": {
			files{"pyproject.toml": "[tool.pytest]\n[tool.ruff]\n", "uv.lock": ""},
			[]string{"test = uv run python -m pytest ...", "lint = uv run python -m ruff check ..."},
		},
	} {
		t.Run(name, func(t *testing.T) {
			entries, problems := Find(c.project.fs())
			if got := describe(entries); !slices.Equal(got, c.want) || problems != nil {
				t.Errorf("got %q and %v\nwant %q", got, problems, c.want)
			}
		})
	}
}

func TestABrokenFileIsNamedAndTheOthersStillCount(t *testing.T) {
	entries, problems := Find(files{"package.json": "{", "Taskfile.yml": "tasks: [", "Makefile": "test:\n"}.fs())
	text := fmt.Sprint(problems)
	if len(entries) != 1 || !strings.Contains(text, "package.json") || !strings.Contains(text, "Taskfile.yml") {
		t.Errorf("got %q and %s", describe(entries), text)
	}
}

func FuzzMakefile(f *testing.F) {
	f.Add(sampleMakefile)
	f.Fuzz(func(t *testing.T, text string) {
		entries, _ := Find(files{"Makefile": text}.fs())
		for _, e := range entries {
			if len(e.Run) != 2 || strings.HasPrefix(e.Run[1], "-") || strings.ContainsAny(e.Run[1], "=$ \t\n") || strings.Contains(e.Description, "\n") {
				t.Fatalf("make would not take %q for a target", e.Run)
			}
		}
	})
}
