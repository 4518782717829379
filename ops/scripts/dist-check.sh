#!/bin/sh
# Installs runclerk outside the checkout in both ways that users do, and runs the main job with each:
# from this machine's archive in dist/, and by `go install` of HEAD from a git URL.
set -eu

checkout=$(pwd)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

(cd dist && sha256sum --quiet -c SHA256SUMS)
mkdir "$work/archive"
tar -C "$work/archive" --strip-components 1 -xzf "dist/runclerk-$1-$(go env GOOS)-$(go env GOARCH).tar.gz"
test -s "$work/archive/man/runclerk-run.1"
test -s "$work/archive/completions/runclerk.bash"

module=$(go list -m)
commit=$(git rev-parse HEAD)
cd "$work"
GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$checkout.insteadOf" GIT_CONFIG_VALUE_0="https://$module" \
	GOPRIVATE=$module GOBIN=$work/installed go install "$module/cmd/runclerk@$commit"

for way in archive installed; do
	cp -R "$checkout/e2e/demo/project" "$work/project-$way"
	(
		cd "$work/project-$way"
		export PATH="$work/$way:$checkout/.tools/bin:$PATH" RUNCLERK_HOME="$work/data-$way"
		trap 'runclerk stop' EXIT
		runclerk version
		runclerk trust --yes >/dev/null
		runclerk mcp <<-'EOF' | grep -F 'green tea,4.50' >/dev/null
			{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"check","version":"1"}}}
			{"jsonrpc":"2.0","method":"notifications/initialized"}
			{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run_task","arguments":{"task":"price","args":["tea"]}}}
		EOF
		runclerk run total
		runclerk audit verify
	)
done
