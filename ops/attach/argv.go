package attach

import (
	"slices"
	"strings"

	"github.com/runclerk/runclerk/ops/narrate"
)

// shellWords are the keywords and builtins of bash. A command that starts with one does not run the program of that name.
const shellWords = `! . : [ [[ ]] { } alias bg bind break builtin caller case cd command compgen complete compopt continue coproc
declare dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi for function getopts hash help history
if in jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source suspend
test then time times trap true type typeset ulimit umask unalias unset until wait while`

// CommandFor returns the text of a shell command that runs exactly one program, with these arguments.
func CommandFor(argv []string) string {
	program := argv[0]
	assignsOrNamesJob := strings.Contains(program, "=") || strings.HasPrefix(program, "%")
	if assignsOrNamesJob || slices.Contains(strings.Fields(shellWords), program) {
		if strings.HasPrefix(program, "-") {
			return "exec -- " + narrate.Words(argv)
		}
		return "exec " + narrate.Words(argv)
	}
	return narrate.Words(argv)
}
