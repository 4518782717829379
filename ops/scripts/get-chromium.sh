#!/bin/sh
# Makes sure that the console's tests have a browser: the one on PATH, or else Debian's package.
set -eu

for name in chromium chromium-browser google-chrome; do
	if command -v "$name" >/dev/null; then
		exit 0
	fi
done

if ! command -v apt-get >/dev/null; then
	echo "the console's tests need Chromium: install it, and put it on PATH as chromium" >&2
	exit 1
fi

sudo=
if [ "$(id -u)" -ne 0 ]; then
	sudo=sudo
fi

echo "installing Debian's chromium package, for the console's tests" >&2
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends chromium fonts-dejavu-core >/dev/null
