#!/bin/bash
# Usage: contrib/package.sh tarball|deb|rpm
#
# Builds the release tarball, or a package from it, under build/package, and prints its path.
# Everything else goes to stderr. The Debian package has the CUDA module if configure finds cuda.h.
set -euo pipefail
cd "$(dirname "$0")/.."
exec {result}>&1 >&2

readonly OUT=$PWD/build/package

make_tarball() {
    local folder

    folder=$(contrib/configure.sh release)
    make -s -C "$folder" dist
    version=$(sed -n 's/^PACKAGE_VERSION = //p' "$folder/Makefile")
    product=$OUT/laneway-$version.tar.gz
    mkdir -p "$OUT"
    mv "$folder/${product##*/}" "$product"
}

make_deb() {
    local source=$OUT/laneway-$version

    install_packages build-essential debhelper dpkg-dev
    rm -rf "$source"
    tar -C "$OUT" -xf "$product"
    cp -r contrib/packaging/debian "$source"
    cp LICENSE "$source/debian/copyright"
    printf '%s\n' "laneway ($version) unstable; urgency=medium" '' "  * Release $version." '' \
        " -- $(sed -n 's/^Maintainer: //p' "$source/debian/control")  $(date -R)" \
        >"$source/debian/changelog"
    env -C "$source" dpkg-buildpackage --build=binary --no-sign
    product=$OUT/laneway_${version}_$(dpkg --print-architecture).deb
}

# Debian's rpm knows nothing of the packages that are installed.
make_rpm() {
    local options=()

    if command -v dpkg-query >/dev/null; then
        install_packages rpm
        options=(--nodeps)
    fi
    rpmbuild -bb "${options[@]}" --define "laneway_version $version" --define "_topdir $OUT/rpm" \
        --define "_sourcedir $OUT" contrib/packaging/laneway.spec
    product=$(echo "$OUT"/rpm/RPMS/*/laneway-"$version"-*.rpm)
}

if [ $# -ne 1 ] || ! declare -F "make_$1" >/dev/null; then
    sed -n '2,/^set /s/^# \?//p' contrib/package.sh
    exit 2
fi

# shellcheck source=contrib/packages.sh
. contrib/packages.sh build
make_tarball
[ "$1" = tarball ] || "make_$1"
echo "$product" >&"$result"
