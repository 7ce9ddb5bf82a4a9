#!/bin/sh
# Usage: check.sh REVISION. Checks the plan, and shows what it changes since that revision.
set -eu
runner validate --strict --no-secrets
runner test

before=$(mktemp -d)
trap 'rm -rf "$before"' EXIT
git archive "$1" | tar -x -C "$before"
runner diff "$before"
