#!/bin/sh
# Runs a few real tests on the oldest versions that pyproject.toml admits. $1 is the bin folder of an environment with
# the dev extra. Torch is pinned and large, so it is left out: the tests use the stored model in tests/fixtures.
set -eu
cd "$(dirname "$0")/.."
bin=$1 lowest=.tools/lowest

# uv does not read pip's configuration.
index=${PIP_INDEX_URL:-$("$bin/python" -m pip config get global.index-url 2>/dev/null || true)}
[ -z "$index" ] || export UV_DEFAULT_INDEX="$index"

"$bin/uv" venv --quiet --clear --python "$bin/python" $lowest
echo torch >$lowest/excluded.txt
"$bin/uv" pip install --quiet --python $lowest --resolution lowest-direct --excludes $lowest/excluded.txt \
    --requirements pyproject.toml --extra learn --extra mqtt --extra plot
"$bin/uv" pip install --quiet --python $lowest filelock hypothesis pytest pytest-xdist
"$bin/uv" pip install --quiet --python $lowest --no-deps --editable .
$lowest/bin/pytest -q -p no:cacheprovider tests/manual/test_smoke.py
