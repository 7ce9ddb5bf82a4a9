#!/bin/sh
# Usage: dump.sh DATABASE FOLDER. Put pg_dump or mysqldump in place of the echo.
set -eu
mkdir -p "$2"
echo "-- the tables of $1" > "$2/$1.sql"
gzip --force "$2/$1.sql"
