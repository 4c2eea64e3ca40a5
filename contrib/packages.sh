#!/bin/bash
# Usage: contrib/packages.sh build|test|lint|fuzz
#
# Installs the Debian or Ubuntu packages that a job needs and this machine lacks. Every group
# includes "build", and "lint" includes "test". On other systems, only lists them. May also be
# sourced.

packages_for() {
    case $1 in
    build)
        echo gcc libc6-dev make autoconf automake libtool pkg-config \
            libsodium-dev libjansson-dev libnuma-dev uthash-dev libibverbs-dev librdmacm-dev
        ;;
    test)
        echo "$(packages_for build)" g++ libgtest-dev libucx-dev openmpi-bin libopenmpi-dev hpcc \
            netpipe-openmpi mpich libmpich-dev netpipe-mpich2 python3-mpi4py \
            scalapack-mpi-test libcoarrays-openmpi-dev libcoarrays-mpich-dev \
            python3-pip python3-venv iproute2 nftables jq util-linux procps \
            qemu-system-x86 busybox-static kmod cpio xz-utils ibverbs-providers ibverbs-utils
        ;;
    lint)
        echo "$(packages_for test)" git clang-format clang-tidy shellcheck
        ;;
    fuzz)
        echo "$(packages_for build)" clang libclang-rt-dev llvm iproute2 util-linux
        ;;
    *)
        return 1
        ;;
    esac
}

# Also true if an installed package provides it under another name, as pkgconf does pkg-config.
package_is_installed() {
    dpkg-query --show --showformat='${db:Status-Status} ${Package}, ${Provides},\n' |
        grep -E "^installed( |.*, )${1//+/\\+}[ ,]" >/dev/null
}

install_packages() {
    local package missing=() as_root=()

    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        echo "This system has no apt-get. Make sure that it has the equivalents of: $*" >&2
        return 0
    fi

    for package in "$@"; do
        package_is_installed "$package" || missing+=("$package")
    done
    if [ "${#missing[@]}" -eq 0 ]; then
        return 0
    fi

    if [ "$(id -u)" -ne 0 ]; then
        if ! command -v sudo >/dev/null; then
            echo "As root, run: apt-get install ${missing[*]}" >&2
            return 1
        fi
        as_root=(sudo)
    fi
    echo "Installing ${missing[*]}" >&2
    # One unreachable package source fails the update, though the others may have all we need.
    "${as_root[@]}" apt-get -qq update >&2 || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends "${missing[@]}" >&2
}

install_package_group() {
    local packages

    if [ $# -ne 1 ] || ! read -ra packages < <(packages_for "$1"); then
        echo "usage: contrib/packages.sh build|test|lint|fuzz" >&2
        return 2
    fi
    install_packages "${packages[@]}"
}

install_package_group "$@"
