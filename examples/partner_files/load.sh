#!/bin/sh
# Usage: load.sh DATE ORDERS PAYMENTS. Put your own import in place of the echo.
set -eu
echo "$1: $(grep -c . "$2") orders, $(grep -c . "$3") payments" >> loaded.log
