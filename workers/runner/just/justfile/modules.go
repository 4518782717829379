package justfile

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// A moduleAlias is another name for a module. Both are prefixes, such as "a::b::".
type moduleAlias struct{ name, target string }

// linkModuleAliases finds the aliases of modules, which the dump leaves out. The innermost come
// first, so that an outer alias applies to the names that they give.
func (x *index) linkModuleAliases() {
	for _, s := range slices.Backward(x.scopes) {
		for _, source := range s.source.Sources {
			for _, name := range slices.Sorted(maps.Keys(source.aliases)) {
				if _, ofRecipe := s.Aliases[name]; !ofRecipe && !source.privateAliases[name] {
					x.moduleAliases = append(x.moduleAliases, moduleAlias{s.prefix + name + "::", s.prefix + source.aliases[name] + "::"})
				}
			}
		}
	}
}

// otherSpellings returns the other names that the paths have through aliases of modules.
func (x *index) otherSpellings(paths ...string) []string {
	const maxSpellings = 256 // nested aliases multiply
	all := slices.Clone(paths)
	for _, alias := range x.moduleAliases {
		for _, path := range all {
			if rest, ok := strings.CutPrefix(path, alias.target); ok && len(all) < maxSpellings {
				all = append(all, alias.name+rest)
			}
		}
	}
	return all[len(paths):]
}

// defaultOf returns the names of the recipe's module, if just runs the recipe for that name alone.
func (x *index) defaultOf(n *node) []string {
	if n.prefix == "" || n.First != n.Name || n.Settings.DefaultList {
		return nil
	}
	names := append([]string{n.prefix}, x.otherSpellings(n.prefix)...)
	for i, prefix := range names {
		names[i] = strings.TrimSuffix(prefix, "::")
	}
	return names
}

// misread says why a recipe is closed, if our reading of the source disagrees with just's. Its
// marker, its module's privacy or the text for its review would then be wrong.
func (n *node) misread() string {
	if len(n.headers) > 0 && !n.source.Guessed {
		return ""
	}
	return "runclerk cannot follow the justfile's syntax somewhere above it or its mod statement: move that part to the end of the file"
}

// A Dotenv says where one module's variables come from.
type Dotenv struct {
	// Groups holds the places that just tries in turn. It loads all the files of the first group that has any.
	Groups [][]string
	// Mentioned holds the words of dotenv-command, as paths. Those that are files may be what it prints.
	Mentioned []string
}

// dotenv finds the module's files from its own folder: the working-directory setting does not move them.
func (s *scope) dotenv() Dotenv {
	set, dir := s.Settings, s.source.Dir
	from := func(dir string, names []string) (paths []string) {
		for _, name := range names {
			if filepath.IsAbs(name) {
				paths = append(paths, filepath.Clean(name))
			} else {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
		return paths
	}
	if len(set.DotenvCommand) > 0 {
		isSeparator := func(c rune) bool { return strings.ContainsRune(" \t\n'\"`;&|<>()=", c) }
		return Dotenv{Mentioned: from(dir, strings.FieldsFunc(strings.Join(set.DotenvCommand, " "), isSeparator))}
	}
	if !set.DotenvLoad && !set.DotenvOverride && !set.DotenvRequired && len(set.DotenvPath)+len(set.DotenvFilename) == 0 {
		return Dotenv{}
	}
	names := set.DotenvFilename
	if len(names) == 0 {
		names = []string{".env"}
	}
	groups := [][]string{from(dir, set.DotenvPath)}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		groups = append(groups, from(dir, names))
	}
	return Dotenv{Groups: groups}
}
