#!/bin/sh
# Usage: release.sh ENVIRONMENT VERSION. Put your own deployment in place of the last two lines.
set -eu
mkdir -p live
echo "$2" > "live/$1"
