#!/bin/sh
# Runs each fuzz target whose name matches PATTERN for TIME, such as 30s or 10m. Further arguments go to `go test`.
# A failing input is saved under the package's testdata/fuzz, where it becomes a test: commit it with the fix.
set -eu

time=$1
pattern=$2
shift 2

failed=
for found in $(git grep -oE "^func Fuzz[A-Za-z0-9]*" -- '*_test.go' | sed 's/func //' | grep -E ":.*$pattern"); do
	package=./$(dirname "${found%:*}")
	target=${found#*:}
	echo "== $target in $package"
	go test "$package" -run '^$' -fuzz "^$target\$" -fuzztime "$time" -fuzzminimizetime 2s "$@" || failed="$failed $target"
done

if [ -n "$failed" ]; then
	echo "failed:$failed" >&2
	exit 1
fi
