package quoting

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"github.com/runclerk/runclerk/events/wire"
)

// paste puts the value in for RAW and QUOTED, as a runner would.
func paste(script, value string) string {
	return strings.NewReplacer("RAW", value, "QUOTED", Quote(value)).Replace(script)
}

// check judges a script for bash that gets the value pasted, in $a and as its arguments.
func check(script, value string) error {
	expand := func(value string) []Script {
		return []Script{{Interpreter: []string{"/usr/bin/env", "bash"}, Text: paste(script, value), Variables: map[string]string{"a": "a", Positional: "a"}}}
	}
	return Compare(expand(StandIn(value)), expand(value), []Value{{Name: "a", Text: value}})
}

func TestWhatAScriptDoesWithAValue(t *testing.T) {
	for want, scripts := range map[string][]string{
		"admitted": {
			`echo QUOTED --x=QUOTED > QUOTED`, `echo $a "${a:-b}" "$@" | grep x`, `x=$(cat QUOTED); export y="$x"`, `echo "5$ ${HOME}"QUOTED"$"`,
			`case QUOTED in x) ;; esac`, `[[ -n "$a" && QUOTED == x && "$a" -nt b ]]`, `for f in "$@"; do cat "$f"; done`,
			`python3 tool.py -c "$a"`, `python3 -m pytest -c x "$@"`, `python3 - "$a" <<<'pass'`, `bash -e tool.sh "$a"`, `sudo -E env A="$a" cat "$a"`,
			`uv run pytest "$@"`, `mise exec -- cargo test "$@"`, `echo $(( $# + 1 ))`, `f() { eval "$1"; }; f x; echo "$1"`, `echo sh -c "$a"`,
			`sh -c 'echo "$a"'`, `"$GO" test "$@"`, `$HOME/bin/say QUOTED`, `find . -name QUOTED`, `sed -n 1p QUOTED`, `awk -v x="$a" '{ print }' QUOTED`,
			`echo "$a" | xargs rm`, `echo "$a" | while read -r x; do echo "$x"; done`, `declare -r x="$a"`, `printf -v x %s "$a"`, `echo "$a" )`,
		},
		"refused": {
			`echo RAW`, `echo "QUOTED"`, `echo $QUOTED`, `echo \QUOTED`, `echo "$xRAW"`, `echo $'RAW'`, `echo # "RAW"`,
			`echo "${x:-QUOTED}"`, "echo `echo QUOTED`", "cat <<E\nQUOTED\nE", `echo $'\'' QUOTED`, `echo QUOTED )`, `echo $((QUOTED))`,
			`echo $((a))`, `[[ QUOTED -eq 1 ]]`, `x[$a]=1`, `echo "${x[a]}"`, `echo "${x:a}"`, `echo "${!a}"`, `echo "${a@P}"`,
			`declare -i n="$a"`, `declare -i n; n="$a"`, `declare -a n=QUOTED`, `export "$a"`, `printf -v "$a" x`, `[ -v "$a" ]`, `read "$a"`, `echo >&"$a"`,
			`$SHELL -c "$a"`, `sh -c "eval \$1" _ QUOTED`, `docker run image ssh host "$a"`, `BASH_ENV=$a bash tool.sh`, `node --eval=QUOTED`,
		},
		"executed": {
			`QUOTED`, `"$@"`, `A=1 $a`, `exec "$a"`, `sudo -E env A=1 "$a"`, `timeout 5 "$a"`, `eval "echo $a"`, `. "$a"`, `ssh host "$a"`,
			`bash -o pipefail -ec "echo $a"`, `docker run image sh -c QUOTED`, `python3 -c "print($a)"`, `node "$a"`, `uv run "$a"`,
			`echo "$a" | sh`, `bash <<< "$a"`, `x=$a; y=($x); "${y[@]}"`, `f() { eval "$1"; }; f QUOTED`, `sh -c 'eval "$a"'`,
			`sh -c 'eval "$0"' QUOTED`, `for c; do $c; done`, `sed -e 1d -e "s/x/$a/"`, `awk "/$a/"`, `$DIR/sh -c QUOTED`,
			`echo "$a" | while read x; do eval "$x"; done`, `echo "$a" | xargs -I{} sh -c {}`, `just build QUOTED`, `make test X="$a"`,
		},
	} {
		for _, script := range scripts {
			got := "admitted"
			if refusal, refused := errors.AsType[*Refusal](check(script, `a'; "$(b)" c`)); refused && refusal.Executes {
				got = "executed"
			} else if refused {
				got = "refused"
			}
			if got != want {
				t.Errorf("%s: %s, want %s", script, got, want)
			}
		}
	}
}

func TestWhatKeepsTheTreeAndIsNotText(t *testing.T) {
	for script, values := range map[string][]string{
		`echo RAW`:   {`*`, `a?`, `[ab]`, `~`, `{a,b}`, `{1..9}`, `#a`, `'a b'`, `"a"`, `a\ b`, `a `, `$`},
		`echo 'RAW'`: {`''`, `a'\''b`, `'"'"'`},
		`echo "RAW"`: {`\"`, `\\`, `""`, "a\\\nb", `$`, `$[1]`},
	} {
		for _, value := range values {
			if check(script, value) == nil {
				t.Errorf("%s admits %q", script, value)
			}
		}
	}
	for _, value := range []string{`^a%`, `a{3}`, `a#b`, `日本。`} {
		if err := check(`echo RAW`, value); err != nil {
			t.Errorf("%q is text even with no quotes: %v", value, err)
		}
	}
}

// Compare parses no script that has a value in it. Parsing one that it admits must find no new command.
func FuzzCompare(f *testing.F) {
	f.Add(`echo "RAW" 'RAW' QUOTED`, `a; b`)
	f.Add(`x=$(cat "RAW") y`, `'; b #`)
	f.Add("cat <<-'E'\nRAW\nE\nx 'RAW'", "a\n\tE\nb")
	f.Add(`[[ x =~ QUOTED ]] && cat <(echo QUOTED)`, `'$(b)`)
	f.Fuzz(func(t *testing.T, script, value string) {
		// The parser takes a carriage return for white space, which no shell does.
		if wire.IsPlain(value) || strings.ContainsAny(script+value, "\r\x00") || !utf8.ValidString(value) || check(script, value) != nil {
			return
		}
		commands := func(value string) int {
			file, err := parse(paste(script, value))
			if err != nil {
				return -1
			}
			count := 0
			for node := range syntax.Preorder(file) {
				if _, ok := node.(*syntax.Stmt); ok {
					count++
				}
			}
			return count
		}
		if plain, pasted := commands(StandIn(value)), commands(value); plain != pasted {
			t.Errorf("%d commands became %d", plain, pasted)
		}
	})
}
