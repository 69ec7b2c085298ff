#!/usr/bin/env bash
# Garage, an S3 server that ignores the conditions on writes and deletes.
set -euo pipefail

prefix="$NBFILEOPS_SERVERS/garage"
if [[ -x "$prefix/bin/garage" ]]; then
    exit 0
fi
rm -rf "$prefix"
micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge garage=2.2
