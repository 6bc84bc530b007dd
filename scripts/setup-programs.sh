#!/usr/bin/env bash
# Install llama.cpp, Ollama and actionlint from conda-forge into DIR, for the tests that need them.
# Each gets an environment of its own, and a link in DIR/bin. A second call changes nothing.
set -euo pipefail

if [ $# -ne 1 ]; then
    echo "usage: $0 DIR" >&2
    exit 2
fi
mkdir -p "$1/bin"
dir=$(cd "$1" && pwd)
installer=$(command -v micromamba || command -v mamba || command -v conda || true)

install() {
    [ ! -x "$dir/bin/$1" ] || return 0
    if [ -z "$installer" ]; then
        echo "Install micromamba or conda, and run this again." >&2
        exit 2
    fi
    "$installer" create --quiet --yes --prefix "$dir/$1" --override-channels --channel conda-forge "$2"
    ln -sf "$dir/$1/bin/$1" "$dir/bin/$1"
}
install llama-server 'llama.cpp=*=cpu*'
install ollama 'ollama=*=cpu*'
install actionlint actionlint
