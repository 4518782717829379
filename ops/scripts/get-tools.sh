#!/bin/sh
# Puts the pinned mise and just into DIR/bin, for the tests, the demo and the benchmark.
# mise comes from its makers' npm package, and just from mise.
set -eu

dir=$1
mise_version=2026.9.15
just_version=1.48.1

case $(uname -m) in
x86_64) arch=x64 ;;
*) arch=arm64 ;;
esac
os=$(uname -s | tr '[:upper:]' '[:lower:]')

mkdir -p "$dir/bin"
dir=$(cd "$dir" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

echo "getting mise $mise_version and just $just_version" >&2
tar -xzf "$(npm pack --silent "@jdxcode/mise-$os-$arch@$mise_version")"
mv package/bin/mise "$dir/bin/mise"

MISE_DATA_DIR=$scratch/data MISE_CACHE_DIR=$scratch/cache MISE_STATE_DIR=$scratch/state \
	MISE_CONFIG_DIR=$scratch/config "$dir/bin/mise" --quiet install "conda:just@$just_version"
cp "data/installs/conda-just/$just_version/bin/just" "$dir/bin/just"
