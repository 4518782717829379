package quoting

import (
	"strings"
	"testing"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// judge reads RAW and QUOTED as pastes of the parameter a, which is also in $a and $1.
func judge(text string) Use {
	script := Script{Variables: map[string][]string{"a": {"a"}, Positional: {"a"}}}
	for i, outer := range strings.Split(text, "QUOTED") {
		if i > 0 {
			script.Paste(Quoted, "a")
		}
		for j, inner := range strings.Split(outer, "RAW") {
			if j > 0 {
				script.Paste(Raw, "a")
			}
			script.Text(inner)
		}
	}
	uses := Uses{}
	script.Judge([]string{"/usr/bin/env", "bash"}, uses)
	return uses["a"]
}

func TestJudge(t *testing.T) {
	for want, scripts := range map[Use][]string{
		{}: {
			`echo QUOTED --x=QUOTED > QUOTED`, `echo $a "${a:-b}" "$@" | grep x`, `x=$(cat QUOTED); export y="$x"`,
			`case QUOTED in x) ;; esac`, `[[ -n "$a" && QUOTED == x ]]`, `for f in "$@"; do cat "$f"; done`,
			`python3 tool.py "$a"`, `bash tool.sh "$a"`, `sudo -E env A=1 cat "$a"`, `uv run pytest "$@"`,
			`mise exec -- cargo test "$@"`, `echo $(( $# + 1 ))`, `f() { eval "$1"; }; f x; echo "$1"`, `echo sh -c "$a"`, `sh -c 'echo "$a"'`,
		},
		{Except: "'"}:       {`echo 'x RAW'`},
		{Except: "\"$`\\"}:  {`echo "x RAW"`, `echo "${HOME}RAW"`},
		{Except: "'\"$`\\"}: {`echo 'RAW' "RAW"`},
		{Strict: true}: {
			`echo RAW`, `echo "QUOTED"`, `echo $QUOTED`, `echo \QUOTED`, `echo "\RAW"`, `echo "$xRAW"`, `echo $'RAW'`, `echo # "RAW"`,
			`echo "${x:-RAW}"`, "echo `echo \"RAW\"`", "cat <<E\n'RAW'\nE", `echo $'\'' QUOTED`, `echo "RAW`, `echo "$a" )`,
			`echo $((a))`, `[[ "$a" -eq 1 ]]`, `x[$a]=1`, `echo "${x[a]}"`, `echo "${x:a}"`, `echo "${!a}"`, `echo "${a@P}"`,
			`declare -i n="$a"`, `declare -i n; n="$a"`, `export "$a"`, `printf -v "$a" x`, `[ -v "$a" ]`, `read "$a"`, `echo >&"$a"`,
			`sed "s/x/$a/"`, `$CMD "$a"`, `echo "$a" | xargs rm`, `echo "$a" | while read x; do eval "$x"; done`,
			`sh -c "eval \$1" _ QUOTED`, `docker run image ssh host "$a"`, `awk -v x="$a" 1`,
		},
		{Strict: true, Forwarded: true}: {`just build QUOTED`, `make test X="$a"`},
		{Strict: true, Runs: true}: {
			`QUOTED`, `"$@"`, `A=1 $a`, `exec "$a"`, `sudo -E env A=1 "$a"`, `timeout 5 "$a"`, `eval "echo $a"`, `. "$a"`, `ssh host "$a"`,
			`bash -o pipefail -ec "echo $a"`, `docker run image sh -c QUOTED`, `python3 -c "print($a)"`, `node "$a"`, `uv run "$a"`,
			`echo "$a" | sh`, `bash <<< "$a"`, `x=$a; y=($x); "${y[@]}"`, `f() { eval "$1"; }; f QUOTED`, `sh -c 'eval "$a"'`,
			`sh -c 'eval "$0"' QUOTED`, `for c; do $c; done`, `BASH_ENV=$a bash tool.sh`,
		},
		{Strict: true, Runs: true, Forwarded: true}: {`just QUOTED`, `mise tasks run "$a"`},
	} {
		for _, script := range scripts {
			got := judge(script)
			if got.Strict {
				got.Except = ""
			}
			if got != want {
				t.Errorf("%s: got %+v, want %+v", script, got, want)
			}
		}
	}
}

// Pasting a value that the rule admits must leave the script's structure as it is.
func FuzzJudge(f *testing.F) {
	f.Add(`echo "RAW" 'RAW' QUOTED`, `a; b`)
	f.Add(`x=$(cat "RAW") y`, `'; b #`)
	f.Add(`[[ x =~ QUOTED ]] && cat <(echo QUOTED)`, `'$(b)`)
	f.Fuzz(func(t *testing.T, script, value string) {
		use := judge(script)
		if use.Strict || strings.ContainsAny(value, use.Except+"\r\n\x00") || !utf8.ValidString(value) {
			return
		}
		commands := func(value string) int {
			quoted := "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
			file, err := parse(strings.NewReplacer("RAW", value, "QUOTED", quoted).Replace(script))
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
		if plain, pasted := commands("x"), commands(value); plain != pasted {
			t.Errorf("%d commands became %d", plain, pasted)
		}
	})
}
