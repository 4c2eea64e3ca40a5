#!/bin/bash
# Usage: fetch-headers.sh FOLDER
#
# Puts the public headers of UCX 1.22 in FOLDER/include, unless they are there. They come from
# NVIDIA's Python package, through pip and its cache. Nothing of it is installed or run, so one
# platform's wheel serves all.
set -euo pipefail

readonly PACKAGE=libucx-cu13==1.22.0
readonly PLATFORM=manylinux_2_28_x86_64
readonly SHA256=c6e0aaa82dc6e49dc3ddaac465b530e014f48b6c1c6b5ae74fbdd199d824351b

if [ $# -ne 1 ]; then
    echo "usage: $0 FOLDER" >&2
    exit 2
fi
if [ -d "$1/include" ]; then
    exit 0
fi

mkdir -p "$1"
work=$(mktemp -d "$1/fetch.XXXXXX")
trap 'rm -rf "$work"' EXIT

echo "$PACKAGE --hash=sha256:$SHA256" >"$work/requirements"
python3 -m pip download --quiet --disable-pip-version-check --retries 2 --no-deps \
    --only-binary :all: --platform "$PLATFORM" --requirement "$work/requirements" --dest "$work"
python3 -m zipfile --extract "$work"/*.whl "$work"
mv "$work/libucx/include" "$1/include"
