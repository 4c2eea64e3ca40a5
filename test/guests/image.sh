#!/bin/bash
# Usage: image.sh [--cached]
#
# Prints the folder that holds the guests' kernel and modules, which it makes once from the newest
# kernel package of the distribution. --cached never downloads. On failure, the last line on stderr
# says why.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin

readonly MODULES=(virtio_net 9pnet_virtio 9p crc32_generic rdma_rxe rdma_ucm ib_uverbs
    sch_netem nf_tables veth)

# In Linux 6.1, Soft-RoCE lacks an event that the interposer's rules of hardware depend on.
readonly OLDEST_KERNEL=6.12

give_up() {
    echo "$*" >&2
    exit 1
}

# newest_kernel APT_OPTION...: the plain flavour, since the cloud one has no Soft-RoCE.
newest_kernel() {
    apt-cache "$@" pkgnames linux-image- |
        grep -E '^linux-image-[0-9.]+(-[0-9]+|\+deb[0-9.+]+)-amd64$' | sort -V | tail -n 1
}

# download APT_OPTION...
download() {
    local package
    package=$(newest_kernel "$@") &&
        dpkg --compare-versions "${package#linux-image-}" ge "$OLDEST_KERNEL" &&
        echo "Fetching $package for the RDMA guests" >&2 &&
        apt-get -qq -o APT::Sandbox::User=root "$@" download "$package" >&2
}

# The system's package lists may be absent or stale, and are not ours to change.
download_with_fresh_lists() {
    local options=(-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/apt")
    mkdir -p lists/partial apt
    apt-get -qq -o APT::Sandbox::User=root "${options[@]}" update >&2 || true
    download "${options[@]}"
}

# Leaves the modules, and a list of them in the order of loading, in root/boot.
unpack_modules() {
    local version module name

    [ -d kernel/lib ] || ln -s usr/lib kernel/lib
    version=$(ls kernel/lib/modules)
    depmod -b kernel "$version"
    mkdir -p root/boot/modules
    for name in "${MODULES[@]}"; do
        # Newer kernels compute this checksum without a module.
        modprobe -d kernel -S "$version" --show-depends "$name" || [ "$name" = crc32_generic ] ||
            give_up "Linux $version has no module $name"
    done >dependencies
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' dependencies | while read -r module; do
        name=$(basename "$module" .xz)
        xz --decompress --stdout --force "$module" >"root/boot/modules/$name"
        echo "$name"
    done >root/boot/order
}

make_image() {
    download || download_with_fresh_lists ||
        give_up "apt-get could not download linux-image-VERSION-amd64 of $OLDEST_KERNEL or later;" \
            "Debian 12 has it in its security suite"
    dpkg-deb --extract linux-image-*.deb kernel
    unpack_modules
    mkdir image
    cp kernel/boot/vmlinuz-* image/vmlinuz
    (cd root && find . | cpio --create --format=newc --quiet) >image/modules.cpio
    mv image "$image"
}

[ "$(uname -m)" = x86_64 ] || give_up "the guests run this machine's programs, and need x86-64"

cache=${XDG_CACHE_HOME:-${HOME:-}/.cache}/laneway
if ! mkdir -p "$cache" 2>/dev/null || [ ! -w "$cache" ]; then
    cache=${LANEWAY_TEST_BUILDDIR:-$PWD}/guest-cache
    mkdir -p "$cache"
fi
image=$cache/guest-$(cksum <<<"${MODULES[*]}" | cut -d ' ' -f 1)

if [ ! -d "$image" ]; then
    [ "${1:-}" != --cached ] || give_up "the guests' kernel has not been fetched"
    for tool in apt-get dpkg-deb depmod cpio xz; do
        command -v "$tool" >/dev/null || give_up "the guests' kernel cannot be had without $tool"
    done
    exec {lock}>"$cache/lock"
    flock "$lock"
fi
# Another run may have made it while this one waited for the lock.
if [ ! -d "$image" ]; then
    scratch=$(mktemp -d "$cache/partial.XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch"
    make_image
fi
echo "$image"
