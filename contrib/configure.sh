#!/bin/bash
# Usage: contrib/configure.sh NAME [CONFIGURE_OPTION...]
#
# Configures a build in a folder under build/ and prints that folder's path. Each name and set of
# options has a folder of its own. Everything else goes to stderr.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ $# -eq 0 ]; then
    echo "usage: $0 NAME [CONFIGURE_OPTION...]" >&2
    exit 2
fi

# quietly COMMAND...: shows the output only on failure, and leaves it in $log.
quietly() {
    "$@" >"$log" 2>&1 || {
        cat "$log" >&2
        return 1
    }
}

name=$1
shift
for option in "$@"; do
    option=${option#--enable-}
    option=${option#--}
    name+=-${option//[^[:alnum:]]/-}
done

# Autotools cannot build elsewhere from a tree that was configured in place, so use a clean copy.
source=$PWD
if [ -e config.status ]; then
    name+=-copy
    source=$PWD/build/$name/source
fi
folder=$PWD/build/$name
log=$folder/configure.out
mkdir -p "$folder"

quietly ./autogen.sh
if [ "$source" != "$PWD" ]; then
    quietly make distdir distdir="build/$name/source"
fi
cd "$folder"
quietly "$source/configure" "$@"
sed -n '/^Laneway [0-9]/,$p' "$log" >&2
echo "$folder"
