#!/bin/sh
# Makes the golden store of a new format, in a folder that does not exist yet:
#
#   make build tools && e2e/testdata/golden/generate.sh e2e/testdata/golden/format-N
#
# It works in namespaces of its own, so that the log names nothing of the machine.
set -eu
if [ "$(hostname)" != golden ]; then
	mkdir "$1"
	exec unshare --map-root-user --mount --uts sh -c 'hostname golden && exec "$0" "$@"' "$0" "$(realpath "$1")"
fi
out=$1
mount -t tmpfs tmpfs /mnt
mkdir /mnt/bin /mnt/home /mnt/data /mnt/shop
cp bin/runclerk .tools/bin/just /mnt/bin
cd /mnt/shop
runclerk() { env -i PATH=/mnt/bin:/usr/bin:/bin HOME=/mnt/home RUNCLERK_HOME=/mnt/data runclerk "$@"; }
trap 'runclerk stop' EXIT
recipe() { printf "[group('allow-agent')]\n%s:\n    @%s\n\n" "$1" "$2" >>justfile; }
recipe flood 'head -c 2000000 /dev/zero'
recipe 'greet name' 'echo hello {{name}}'
recipe fail 'echo broken >&2; exit 3'
recipe hold 'touch held; sleep 600'
recipe deploy true
printf '[tasks.deploy]\napproval = true\nnetwork = ["example.com"]\n' >runclerk.toml
echo 'output_budget = "1KiB"' >/mnt/data/config.toml

runclerk run greet early || true
runclerk trust --yes
runclerk run flood >/dev/null
until runclerk status --json | grep -q '"output_bytes": [0-9]\{1,3\},'; do sleep 0.1; done
runclerk stop
rm /mnt/data/config.toml
greeting=$(runclerk run --detach --idempotency-key greeting greet é)
runclerk logs -f last
runclerk run fail || true
runclerk run --detach hold
until [ -e held ]; do sleep 0.1; done
runclerk cancel last
runclerk logs -f last
runclerk run --detach deploy
runclerk approve --yes last
runclerk logs -f last
runclerk run --detach deploy
runclerk reject last
runclerk rerun "$greeting"
runclerk untrust
runclerk stop
runclerk serve --listen 127.0.0.1:47913 --slots 0 2>/mnt/serve.log &
until [ -S /mnt/data/daemon.sock ] && grep -q 47913 /mnt/serve.log; do sleep 0.1; done
token=$(runclerk token create ci --role admin)
env -i PATH=/mnt/bin:/usr/bin:/bin HOME=/mnt/home RUNCLERK_SERVER=http://127.0.0.1:47913 RUNCLERK_TOKEN="$token" runclerk push
runclerk token revoke ci
runclerk audit checkpoint >"$out/checkpoint"
runclerk backup "$out/backup"
runclerk audit verify
runclerk stop
tar -czf "$out/data.tar.gz" -C /mnt/data store history.db log.key log.head checkpoint
