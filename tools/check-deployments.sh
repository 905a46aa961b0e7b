#!/usr/bin/env bash
# Run the tests that start real Flower and Ray processes. Arguments go to pytest.
# Both call out by default, so the tests get a network that has only loopback. Linux only.
set -euo pipefail
cd "$(dirname "$0")/.."

as_root=()
[[ $EUID -eq 0 ]] || as_root=(--map-root-user)
VFEFL_DEPLOYMENT=1 exec unshare --net "${as_root[@]}" bash -c 'ip link set lo up && exec "$@"' - \
    .venv/bin/pytest tests/flower -m deployment "$@"
