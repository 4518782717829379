package quoting

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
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
			`command -v "$a"`, `grep -e "^$a" f`, `git grep -e "x.*$a"`, `docker run -e "A=x $a" image`, `tool -c "conf/$a.toml" -e QUOTED`, `find . -name "*$a*"`,
			`git -c user.name="$a" commit`, `flock "$a" grep -c "x $a"`, `script -qc true "$a"`, `sqlite3 "$a" 'select 1'`, `psql -d "$a" -v x="$a" -c 'select 1'`,
			`gunzip -c "$a" | psql`, `mysql db < "$a"`, `echo "$a" | psql -c 'copy t from stdin'`, `npm run script "$a"`,
		},
		"refused": {
			`echo RAW`, `echo "QUOTED"`, `echo $QUOTED`, `echo \QUOTED`, `echo "$xRAW"`, `echo $'RAW'`, `echo # "RAW"`,
			`echo "${x:-QUOTED}"`, "echo `echo QUOTED`", "cat <<E\nQUOTED\nE", `echo $'\'' QUOTED`, `echo QUOTED )`, `echo $((QUOTED))`,
			`echo $((a))`, `[[ QUOTED -eq 1 ]]`, `x[$a]=1`, `echo "${x[a]}"`, `echo "${x:a}"`, `echo "${!a}"`, `echo "${a@P}"`,
			`declare -i n="$a"`, `declare -i n; n="$a"`, `declare -a n=QUOTED`, `export "$a"`, `printf -v "$a" x`, `[ -v "$a" ]`, `read "$a"`, `echo >&"$a"`,
			`$SHELL -c "$a"`, `sh -c "eval \$1" _ QUOTED`, `docker run image ssh host "$a"`, `BASH_ENV=$a bash tool.sh`, `node --eval=QUOTED`,
			`git -c alias.x="!echo $a" x`, `tool -qc 'echo 'QUOTED`, `tool -e"f($a)"`, `git rebase --exec="echo $a"`, `"$TOOL" --eval "$HOME $a"`,
			`x=("$a"); echo "${!x[0]}"`, `mapfile -C "$a" x`,
		},
		"executed": {
			`QUOTED`, `"$@"`, `A=1 $a`, `exec "$a"`, `sudo -E env A=1 "$a"`, `timeout 5 "$a"`, `eval "echo $a"`, `. "$a"`, `ssh host "$a"`,
			`bash -o pipefail -ec "echo $a"`, `docker run image sh -c QUOTED`, `python3 -c "print($a)"`, `node "$a"`, `uv run "$a"`,
			`echo "$a" | sh`, `bash <<< "$a"`, `x=$a; y=($x); "${y[@]}"`, `f() { eval "$1"; }; f QUOTED`, `sh -c 'eval "$a"'`,
			`sh -c 'eval "$0"' QUOTED`, `for c; do $c; done`, `sed -e 1d -e "s/x/$a/"`, `awk "/$a/"`, `$DIR/sh -c QUOTED`,
			`echo "$a" | while read x; do eval "$x"; done`, `echo "$a" | xargs -I{} sh -c {}`, `just build QUOTED`, `make test X="$a"`,
			`flock . -c QUOTED`, `flock -w 5 l "$a"`, `script -qc "$a" log`, `tmux new -d "$a"`, `sqlite3 :memory: "select '$a'"`, `sqlite3 -cmd "$a" db`,
			`psql -tAc "$a"`, `mysql --execute="$a"`, `docker exec db psql -c QUOTED`, `echo "select '$a'" | sqlite3 db`, "psql <<E\nselect '$a'\nE",
		},
	} {
		for _, script := range scripts {
			got := "admitted"
			if refusal, refused := errors.AsType[*Refusal](check(script, `a'; "x[$(b)]" c`)); refused && refusal.Executes {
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

// Real bash is the judge of what can act: every value that it runs is refused.
func TestOnlyASubstitutionActsWhereBashEvaluates(t *testing.T) {
	for _, script := range []string{
		`n=$(echo "$a"); echo $((n+1))`, `n=QUOTED; [[ $n -gt 0 ]]`, `x=(1); echo "${x[$a]}"`, `n="x[$a]"; echo $((n))`, `declare -i n; n="$a"`,
		`echo "${!a}"`, `x=("$a"); echo "${!x[0]}"`, `printf -v "$a" x`, `test -v "$a"`, `echo "${a@P}"`, `PS4=$a; set -x; :`, `declare -a n="($a)"`,
	} {
		for _, value := range []string{`a b`, `A|B`, `^(a|b)[0-9]$`, `it's $5; x[1]`} {
			if err := check(script, value); err != nil {
				t.Errorf("%s refuses %q: %v", script, value, err)
			}
		}
		acted := false
		for _, value := range []string{`$(>ran)`, `x[$(>ran)]`, "x[`>ran`]", `\044(>ran)`} {
			bash := exec.Command("bash", "-c", paste(script, value))
			bash.Dir, bash.Env = t.TempDir(), []string{"a=" + value}
			_ = bash.Run() // Most of these fail, whether or not they have run the value.
			if _, err := os.Stat(filepath.Join(bash.Dir, "ran")); err != nil {
				continue
			}
			acted = true
			if check(script, value) == nil {
				t.Errorf("%s admits %q, which bash runs", script, value)
			}
		}
		if !acted {
			t.Errorf("%s ran no value, so it shows nothing", script)
		}
	}
	sum := Script{Interpreter: []string{"bash"}, Text: `n=$a$b; echo $((n))`, Variables: map[string]string{"a": "a", "b": "b"}}
	for texts, refused := range map[[2]string]bool{{"1 +", "x[$(c)]"}: true, {"x[$", "(c)]"}: true, {"1 +", "$(c)"}: false} {
		if err := Follow([]Value{{Name: "a", Text: texts[0]}, {Name: "b", Text: texts[1]}}, sum); (err != nil) != refused {
			t.Errorf("%q: %v", texts, err)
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
