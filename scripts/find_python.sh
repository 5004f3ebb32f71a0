#!/usr/bin/env bash
# Prints the interpreter of the version that .python-version names. PYTHON is tried first.
version=$(<"$(dirname "$0")/../.python-version")
for python in "${PYTHON:-}" "python$version" python3 "$(uv python find --system "$version" 2>/dev/null)"; do
    [[ $("$python" --version 2>/dev/null) == "Python $version."* ]] && echo "$python" && exit
done
echo "Python $version is needed. Get it with \`uv python install $version\` or from python.org." >&2
exit 1
