#!/usr/bin/env bash
# Puts R with its packages, and Java and Node.js if the machine lacks them, into the folder given. All come
# from conda-forge, through micromamba. Their programs are linked into the folder's `bin`.
set -euo pipefail
cache=$1
mkdir -p "$cache/bin"

# The tests of connections install their servers with it too.
if ! command -v micromamba >/dev/null && [ ! -x "$cache/bin/micromamba" ]; then
    case "$(uname -s)-$(uname -m)" in
        Linux-x86_64) platform=linux-64 ;;
        Linux-aarch64) platform=linux-aarch64 ;;
        Darwin-arm64) platform=osx-arm64 ;;
        *) platform=osx-64 ;;
    esac
    curl -fsSL "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform" \
        -o "$cache/bin/micromamba"
    chmod +x "$cache/bin/micromamba"
fi

install() {
    PATH="$PATH:$cache/bin" micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

if [ ! -e "$cache/bin/Rscript" ]; then
    [ -e "$cache/r/lib/R/library/SparkR" ] || install "$cache/r" r-base r-arrow r-sparkr
    ln -s "$cache/r/bin/Rscript" "$cache/bin/Rscript"
fi
if ! java -version >/dev/null 2>&1; then
    install "$cache/java" "openjdk=17"
    ln -sf "$cache/java/bin/java" "$cache/bin/java"
fi
if ! command -v npm >/dev/null; then
    install "$cache/node" "nodejs=20"
    ln -sf "$cache/node/bin/node" "$cache/node/bin/npm" "$cache/bin/"
fi
