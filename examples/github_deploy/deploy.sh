#!/bin/sh
# Put your deployment here. $1 is the commit that was pushed.
set -eu
printf '%s\n' "$1" >> deployed.log
