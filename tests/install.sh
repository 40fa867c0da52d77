#!/usr/bin/env bash
# Installs the last commit twice, deletes its source, and uses it as the user nobody. Needs root,
# clang and libomp-dev, beside what ./quickstart installs.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"

install_from() {
    meson setup "$1/build" "$1" --prefix "$work/$1-prefix" -Dwerror=true -Dtests=disabled "${@:2}" >/dev/null
    meson install -C "$1/build" --quiet >/dev/null
    rm -rf "$1"
}

use() {
    local prefix=$work/$1-prefix home=$work/$1-home file
    for file in man/man1/ptqlens.1 man/man5/ptqlens-{plan,history}.5 ptqlens/capture.py \
        bash-completion/completions/ptqlens zsh/site-functions/_ptqlens; do
        test -s "$prefix/share/$file"
    done
    install -d -o nobody "$home"
    runuser -u nobody -- env -i -C "$home" HOME="$home" PATH="$prefix/bin:/usr/bin" sh -ec '
        ptqlens --version
        ptqlens plan demo --tokens 1024 --target transformers --bpw 4 -o plan.json >/dev/null
        ptqlens export demo --plan plan.json --format compressed-tensors -o out >/dev/null
        ptqlens eval demo --plan plan.json --eval-tokens 512 | grep KL
        test -s out/model.safetensors
        ptqlens quantize demo --tokens 512 --eval-tokens 256 --preset Q4_K_M -o demo.gguf >gguf.txt
        grep KL gguf.txt
        head -c 4 demo.gguf | grep -qx GGUF
        ptqlens quantize demo --tokens 512 --eval-tokens 256 --preset W4A16 -o folder >folder.txt
        grep KL folder.txt
        grep -q quantization_config folder/config.json
        test -s folder/model.safetensors'
}

git clone -q "file://$root" clone
meson setup dist clone >/dev/null
meson dist -C dist --no-tests >/dev/null
mkdir tarball
tar -xf dist/meson-dist/ptqlens-*.tar.xz -C tarball --strip-components 1
rm -rf dist

CC=gcc install_from tarball
CC=clang install_from clone -Dsimd=false
use tarball
use clone
echo "both installs work"
