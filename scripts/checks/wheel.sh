#!/bin/sh
# Builds the wheel, installs it away from the clone, and trains with it from another folder.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"$root/.venv/bin/python" -m pip wheel --quiet --no-deps "$root"
"$root/.venv/bin/python" -m venv venv
venv/bin/pip install --quiet --no-deps ./*.whl
# It borrows the dependencies of .venv. The editable nfq there does not come along.
packages='import sysconfig; print(sysconfig.get_path("purelib"))'
"$root/.venv/bin/python" -c "$packages" > "$(venv/bin/python -c "$packages")/borrowed.pth"
venv/bin/python -c 'import nfq, sys; assert nfq.__file__.startswith(sys.prefix), nfq.__file__'
venv/bin/nfq train | grep '^Solved'
venv/bin/nfq train -m preset=mountaincar net=small,medium stop.iterations=1 | grep '^Compare'
