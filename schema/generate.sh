#!/bin/sh
# Rewrites src/generated from fbs. Needs the flatc whose version matches the flatbuffers crate (25.12.19).
set -eu
cd "$(dirname "$0")"
"${FLATC:-flatc}" --rust --filename-suffix "" -o src/generated fbs/*.fbs
# Vectors of 8-byte numbers are checked by `verify::WideVector`, which says why.
sed -E '/visit_field/s/::flatbuffers::Vector<._, [uif]64>/crate::verify::WideVector/' \
    src/generated/program.rs >src/generated/program.rs.new
mv src/generated/program.rs.new src/generated/program.rs
python3 generate_fields.py >src/generated/fields.rs
