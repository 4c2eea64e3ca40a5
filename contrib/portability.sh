#!/bin/bash
# Usage: contrib/portability.sh [CHECK...]
#
# Runs the named checks, or all of them, and ends with the line "N passed, N failed". Needs Debian.
#
#   clang   builds with clang and -Werror, and runs the doctor
#   bare    the same with gcc and without verbs, CUDA or libnuma
#   arm64   cross-compiles, and runs the conformance suite under qemu-user
#   deb     builds the Debian package, checks that it shares nothing with UCX's, and runs it
set -uo pipefail
cd "$(dirname "$0")/.." || exit

readonly CHECKS=(clang bare arm64 deb)
readonly ISOLATED=$PWD/test/run-isolated.sh
readonly MAKE=(make --no-print-directory -s -j"$(nproc)")

readonly ARM=aarch64-linux-gnu
readonly ARM_ROOT=$PWD/build/arm64-root
readonly ARM_PACKAGES=(libsodium23 libsodium-dev libjansson4 libjansson-dev libnuma1 libnuma-dev
    uthash-dev libgtest-dev libibverbs1 libibverbs-dev ibverbs-providers librdmacm1 librdmacm-dev
    libnl-3-200 libnl-route-3-200)

# build_and_try NAME CONFIGURE_OPTION...
build_and_try() {
    local folder

    folder=$(contrib/configure.sh "$@" --enable-werror)
    "${MAKE[@]}" -C "$folder" install prefix="$folder/install" >/dev/null
    "$ISOLATED" "$folder/install/bin/laneway" doctor --local
}

check_clang() (
    set -e
    install_packages clang
    CC=clang CXX=clang++ build_and_try clang
)

check_bare() (
    set -e
    build_and_try bare --without-verbs --without-cuda --without-numa
)

# Unpacked under build/, so that this machine's own packages stay as they are.
fetch_arm_packages() {
    local package state=$ARM_ROOT.apt
    local apt=(apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64
        "-oDir::State::Lists=$state/lists" "-oDir::Cache=$state" -oDir::State::Status=/dev/null
        "-oAPT::Sandbox::User=$(id -un)")

    [ ! -d "$ARM_ROOT" ] || return 0
    rm -rf "$state"
    mkdir -p "$state/lists/partial" "$state/root"
    "${apt[@]}" update || true
    env -C "$state" "${apt[@]}" download "${ARM_PACKAGES[@]}"
    for package in "$state"/*.deb; do
        dpkg-deb --extract "$package" "$state/root"
    done
    mv "$state/root" "$ARM_ROOT"
}

check_arm64() (
    set -e
    local folder libraries=$ARM_ROOT/usr/lib/$ARM:$ARM_ROOT/lib/$ARM

    install_packages "g++-$ARM" qemu-user
    fetch_arm_packages
    folder=$(PKG_CONFIG_LIBDIR=$ARM_ROOT/usr/lib/$ARM/pkgconfig PKG_CONFIG_SYSROOT_DIR=$ARM_ROOT \
        CPPFLAGS="-isystem $ARM_ROOT/usr/include" CXXFLAGS=-O1 \
        LDFLAGS="-L$ARM_ROOT/usr/lib/$ARM -Wl,-rpath-link,$libraries" \
        contrib/configure.sh arm64 --host="$ARM" --enable-werror --with-verbs --without-cuda)
    # One after the other: `all` starts a make of its own, which would race for the same objects.
    "${MAKE[@]}" -C "$folder" all >/dev/null
    "${MAKE[@]}" -C "$folder" test/conformance/conformance_test >/dev/null
    if ! "$ISOLATED" qemu-aarch64 -L "/usr/$ARM" \
        -E "LD_LIBRARY_PATH=$libraries" "$folder/test/conformance/conformance_test" \
        --gtest_brief=1 | tee "$folder/conformance.log"; then
        return 1
    fi
    ! grep -q SKIPPED "$folder/conformance.log"
)

check_deb() (
    set -e
    local package root=$PWD/build/package/root

    install_packages libucx0 libucx-dev
    package=$(contrib/package.sh deb 2>build/package.log) || { cat build/package.log && return 1; }
    rm -rf "$root"
    dpkg-deb --extract "$package" "$root"
    if dpkg-deb --field "$package" Depends | grep ucx ||
        dpkg-deb --ctrl-tarfile "$package" | tar -t | grep shlibs ||
        dpkg-query --listfiles libucx0 libucx-dev |
        grep -Fx "$(find "$root" ! -type d -printf '/%P\n')"; then
        echo "The package has that in common with UCX's."
        return 1
    fi
    "$ISOLATED" "$root/usr/bin/laneway" perftest --local -t tag_lat -n 1000 --verify -f
)

# shellcheck source=contrib/checks.sh
. contrib/checks.sh
choose_checks "$@"

# shellcheck source=contrib/packages.sh
. contrib/packages.sh test || exit
mkdir -p build

run_checks
