#!/bin/sh
# Links a toolchain at TOOLS/NAME: the one on PATH if it will do, else conda-forge's.
# get-toolchain.sh TOOLS rust|pip
#
# The link is to the installation itself. Tests run with an empty home, where the shims of
# rustup and the like find nothing.
set -eu

case $2 in
rust)
	version=1.95.0
	found() { # Sparse registries came with cargo 1.68.
		root=$(rustc --print sysroot) && [ "$("$root/bin/cargo" --version | cut -d. -f2)" -ge 68 ]
	}
	;;
pip)
	version=latest
	found() {
		root=$(python3 -c 'import sys; print(sys.prefix)') && "$root/bin/python3" -I -c 'import pip'
	}
	;;
esac

if found 2>/dev/null; then
	ln -sfn "$root" "$1/$2"
else
	"$(dirname "$0")/get-conda.sh" "$1" "$2" "$version"
fi
