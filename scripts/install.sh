#!/usr/bin/env bash
# Installs into a virtual environment, which is first made with the Python that .python-version names.
#
#   scripts/install.sh ENVIRONMENT REQUIREMENT...
#
# GPU=yes or GPU=no says whether to install what only an NVIDIA GPU needs. By default it goes by this machine.
set -euo pipefail
cd "$(dirname "$0")/.."
environment=$1
shift

if [[ $("$environment/bin/python" --version 2>/dev/null) != "Python $(<.python-version)."* ]]; then
    python=$(scripts/find_python.sh)
    "$python" -m venv --clear --without-pip "$environment"
fi
pip=("$environment/bin/python" -m pip)
if [[ ! -x $environment/bin/uv ]]; then
    "$environment/bin/python" -m ensurepip --default-pip >/dev/null
    "${pip[@]}" install -qq uv
fi

# uv reads none of pip's settings, and a team's mirror must still be used.
mirror=${UV_DEFAULT_INDEX:-${PIP_INDEX_URL:-$("${pip[@]}" config get global.index-url 2>/dev/null || true)}}
[[ -z $mirror ]] || export UV_DEFAULT_INDEX=$mirror

options=(--quiet --system-certs --python "$environment/bin/python")
# Python compiles a module as it is first imported, which is quicker than compiling all, unless it may not keep the result.
[[ -z ${PYTHONDONTWRITEBYTECODE:-} ]] || options+=(--compile-bytecode)
[[ ${GPU:-$(command -v nvidia-smi >/dev/null && echo yes)} == yes ]] || options+=(--excludes scripts/gpu-only.txt)
"$environment/bin/uv" pip install "${options[@]}" "$@"
