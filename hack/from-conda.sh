#!/usr/bin/env bash
# Usage: from-conda.sh DEST 'PROGRAM...' PACKAGE...
# Copies self-contained programs out of conda-forge packages.
set -euo pipefail
dest=$1 programs=$2
shift 2

prefix=$(mktemp -d)
trap 'rm -rf "$prefix"' EXIT
micromamba create --quiet --yes --prefix "$prefix/env" -c conda-forge "$@"
mkdir -p "$dest"
for program in $programs; do
  install "$prefix/env/bin/$program" "$dest/"
done
