#!/bin/sh
# Builds the release archives into dist/: dist.sh VERSION [OS/ARCH...]
set -eu

version=$1
shift
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist=${DIST:-dist}
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
export CGO_ENABLED=0

# Completions and man pages are the same everywhere, so this machine's build writes them.
mkdir -p "$dist" "$stage/common/completions" "$stage/common/man" "$stage/common/docs"
go build -tags manpages -ldflags "-X main.version=$version" -o "$stage/runclerk" ./cmd/runclerk
"$stage/runclerk" completion bash >"$stage/common/completions/runclerk.bash"
"$stage/runclerk" completion zsh >"$stage/common/completions/_runclerk"
"$stage/runclerk" completion fish >"$stage/common/completions/runclerk.fish"
"$stage/runclerk" man-pages "$stage/common/man"
cp README.md CHANGELOG.md "$stage/common"
cp docs/*.md docs/*.png "$stage/common/docs"

for target; do
	name=runclerk-$version-${target%/*}-${target#*/}
	cp -R "$stage/common" "$stage/$name"
	GOOS=${target%/*} GOARCH=${target#*/} go build -ldflags "-s -w -X main.version=$version" ${GO_BUILD_FLAGS--trimpath} -o "$stage/$name/runclerk" ./cmd/runclerk
	tar -C "$stage" --owner 0 --group 0 --numeric-owner -czf "$dist/$name.tar.gz" "$name"
done
cd "$dist"
sha256sum runclerk-"$version"-*.tar.gz >SHA256SUMS
cat SHA256SUMS
