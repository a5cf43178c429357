#!/bin/sh
# Usage: build-on-loopback.sh OUTPUT MAIN_GO
# Builds a Cluster API manager whose webhook server listens on 127.0.0.1, for which it has no flag.
set -eu

output=$PWD/$1
module=$(mktemp -d)
trap 'rm -rf "$module"' EXIT

sed 's/Port: *webhookPort,/Host: "127.0.0.1", &/' "$2" >"$module/main.go"
grep -q 'Host: "127.0.0.1"' "$module/main.go" || {
	echo "$2 no longer sets its webhook port where this script expects" >&2
	exit 1
}
cp go.mod go.sum "$module"
cd "$module"
# A module under Cluster API's path may import its internal packages.
go mod edit -module sigs.k8s.io/cluster-api/on-loopback
go build -buildvcs=false -ldflags='-s -w' -o "$output" .
