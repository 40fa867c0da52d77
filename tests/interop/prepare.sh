# shellcheck shell=bash
# Sourced by the scripts that need PyTorch. Builds and installs what is missing, and sets PTQLENS,
# python, and work: a folder that lasts between runs.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=${INTEROP_WORK:-$root/build-interop}
mkdir -p "$work"
work=$(cd "$work" && pwd)

if [ -z "${PTQLENS:-}" ]; then
    "$root/quickstart" --version >/dev/null
    PTQLENS=${PTQLENS_BUILD:-$root/build}/ptqlens
fi

python=${INTEROP_PYTHON:-$work/venv/bin/python}
if [ -z "${INTEROP_PYTHON:-}" ]; then
    python3 -m venv "$work/venv"
    "$python" -m pip install -q -r "$root/tests/interop/requirements.txt"
fi
