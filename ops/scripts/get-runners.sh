#!/bin/sh
# Puts the oldest supported just and mise into TOOLS/runners/oldest, and the newest into
# TOOLS/runners/newest, for the tests that must hold for both: get-runners.sh TOOLS
set -eu

tools=$(cd "$1" && pwd)
oldest_just=1.40.0
oldest_mise=2026.8.9
newest_just=1.59.0 # conda-forge lags behind, so it comes from npm
# The newest mise is the pinned one: see get-tools.sh.

case $(uname -m) in
x86_64) arch=x64 ;;
*) arch=arm64 ;;
esac
os=$(uname -s | tr '[:upper:]' '[:lower:]')

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p runners/oldest runners/newest

# from_npm PACKAGE PROGRAM FOLDER
from_npm() {
	tar -xzf "$(npm pack --silent "$1")"
	install -m 755 "package/bin/$2" "$3/$2"
	rm -r package
}

echo "getting just $oldest_just and $newest_just, and mise $oldest_mise" >&2
from_npm "@jdxcode/mise-$os-$arch@$oldest_mise" mise runners/oldest
from_npm "rust-just-$os-$arch@$newest_just" just runners/newest

MISE_DATA_DIR=$scratch/data MISE_CACHE_DIR=$scratch/cache MISE_STATE_DIR=$scratch/state \
	MISE_CONFIG_DIR=$scratch/config "$tools/bin/mise" --quiet install "conda:just@$oldest_just"
cp "data/installs/conda-just/$oldest_just/bin/just" runners/oldest/just

rm -rf "$tools/runners"
mv runners "$tools/runners"
ln "$tools/bin/mise" "$tools/runners/newest/mise"
