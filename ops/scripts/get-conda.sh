#!/bin/sh
# Installs a conda-forge package with the pinned mise, and links it at TOOLS/NAME:
# get-conda.sh TOOLS NAME VERSION
set -eu

tools=$1
export MISE_DATA_DIR="$tools/mise/data" MISE_CACHE_DIR="$tools/mise/cache" \
	MISE_STATE_DIR="$tools/mise/state" MISE_CONFIG_DIR="$tools/mise/config"

echo "getting $2 $3" >&2
cd / # away from this project's own mise.toml
"$tools/bin/mise" --quiet install "conda:$2@$3"
ln -sfn "$("$tools/bin/mise" where "conda:$2@$3")" "$tools/$2"
