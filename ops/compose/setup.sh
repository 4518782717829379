#!/bin/sh
# Makes the certificate, the tokens and Grafana's password for docker-compose.yml, once each.
# Each service gets a folder under KEYS with only what it needs.
set -eu
keys=$1
umask 077

if [ ! -s "$keys/server/tls.crt" ]; then
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 825 -subj /CN=runclerk \
		-addext subjectAltName=DNS:localhost,DNS:server,IP:127.0.0.1 \
		-keyout "$keys/server/tls.key" -out "$keys/server/tls.crt" 2>/dev/null
fi

made=
token() { # NAME ROLE FILE
	[ -s "$3" ] && return
	runclerk token revoke "$1" 2>/dev/null || true # one whose file was lost
	runclerk token create "$1" --role "$2" --ttl never >"$3"
	made=yes
}
token admin admin "$keys/server/admin.token"
for worker in worker-1 worker-2; do
	token "$worker" worker "$keys/$worker/token"
	cp "$keys/server/tls.crt" "$keys/$worker/ca.crt"
done
[ -z "$made" ] || runclerk stop

# Grafana runs as another user, and is the only service that mounts this folder.
if [ ! -s "$keys/grafana/password" ]; then
	openssl rand -hex 20 >"$keys/grafana/password"
	chmod 644 "$keys/grafana/password"
fi
