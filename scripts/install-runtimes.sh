#!/usr/bin/env bash
# install-runtimes.sh FOLDER NAME...
#
# Puts R with its packages, and Java and Node.js if the machine lacks them, into the folder. These come from
# conda-forge, through micromamba, and their programs are linked into the folder's `bin`. Chromium is the system's.
set -euo pipefail
cache=$1
shift
mkdir -p "$cache/bin"
PATH="$PATH:$cache/bin"

# The tests of connections install their servers with it too.
get_micromamba() {
    command -v micromamba >/dev/null && return
    case "$(uname -s)-$(uname -m)" in
        Linux-x86_64) platform=linux-64 ;;
        Linux-aarch64) platform=linux-aarch64 ;;
        Darwin-arm64) platform=osx-arm64 ;;
        *) platform=osx-64 ;;
    esac
    curl -fsSL "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform" \
        -o "$cache/bin/micromamba"
    chmod +x "$cache/bin/micromamba"
}

install() {
    get_micromamba
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

get_r() {
    [ -e "$cache/bin/R" ] && return
    [ -e "$cache/r/lib/R/library/SparkR" ] || install "$cache/r" r-base r-arrow r-sparkr
    ln -sf "$cache/r/bin/Rscript" "$cache/r/bin/R" "$cache/bin"
}

get_java() {
    java -version >/dev/null 2>&1 && return
    install "$cache/java" "openjdk=17"
    ln -sf "$cache/java/bin/java" "$cache/bin/java"
}

get_node() {
    command -v npm >/dev/null && return
    install "$cache/node" "nodejs=20"
    ln -sf "$cache/node/bin/node" "$cache/node/bin/npm" "$cache/bin/"
}

get_chromium() {
    command -v "${CHROMIUM:-chromium}" >/dev/null && return
    if ! command -v apt-get >/dev/null; then
        echo "The tests need Chromium: put \`chromium\` on PATH, or set CHROMIUM to it or to Chrome." >&2
        exit 1
    fi
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update --quiet=2
    $as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install --quiet=2 --yes --no-install-recommends chromium fonts-dejavu-core
}

for name in "$@"; do
    "get_$name"
done
