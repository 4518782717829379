#!/bin/sh
# Makes the certificate, the tokens and Grafana's password for docker-compose.yml, once each.
# Each service gets a folder under KEYS with only what it needs.
set -eu
keys=$1
umask 077

# Some clients refuse a server whose own certificate is an authority. So an authority signs this one
# certificate, and its key is then deleted. tls.crt holds both, and so serves as a client's CA file too.
ca=$keys/server/ca
tls=$keys/server/tls
certify() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 825 "$@" 2>/dev/null; }
if [ ! -s "$tls.crt" ]; then
	certify -subj /CN=runclerk -keyout "$ca.key" -out "$ca.crt"
elif [ ! -s "$ca.key" ] && openssl x509 -in "$tls.crt" -noout -subject | grep -q 'CN *= *runclerk$'; then
	# An earlier version made one certificate for both jobs. Clients trust it, so it stays the authority.
	cp "$tls.crt" "$ca.crt"
	cp "$tls.key" "$ca.key"
fi
if [ -s "$ca.key" ]; then
	certify -subj /CN=localhost -CA "$ca.crt" -CAkey "$ca.key" -keyout "$tls.key" -out "$tls.crt" \
		-addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth \
		-addext subjectAltName=DNS:localhost,DNS:server,IP:127.0.0.1
	cat "$ca.crt" >>"$tls.crt"
	rm "$ca.key"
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
