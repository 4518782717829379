#!/bin/sh
# Links prometheus and promtool into TOOLS/bin: those on PATH, or else Debian's. The packages are
# unpacked and not installed, since installing one would start a service.
set -eu

tools=$1
if ! command -v prometheus >/dev/null || ! command -v promtool >/dev/null; then
	echo "getting Prometheus" >&2
	apt="$tools/prometheus/apt"
	mkdir -p "$apt/lists/partial" "$apt/cache"
	set -- -qq -o "Dir::State::lists=$apt/lists" -o "Dir::Cache=$apt/cache" -o APT::Sandbox::User=root
	cd "$apt"
	apt-get "$@" update
	apt-get "$@" download prometheus
	apt-get "$@" download promtool 2>/dev/null || true # a package of its own only in newer releases
	for package in ./*.deb; do
		dpkg -x "$package" "$tools/prometheus"
	done
	rm -rf "$apt"
	cd "$tools"
	PATH=$tools/prometheus/usr/bin:$PATH
fi
ln -sf "$(command -v prometheus)" "$(command -v promtool)" "$tools/bin"
