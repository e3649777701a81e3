#!/bin/sh
# Rewrites src/generated from fbs. Needs the flatc whose version matches the flatbuffers crate (25.12.19).
set -eu
cd "$(dirname "$0")"
"${FLATC:-flatc}" --rust --filename-suffix "" -o src/generated fbs/*.fbs
