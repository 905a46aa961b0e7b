#!/usr/bin/env bash
# Install a built wheel and a git URL into new environments, and use each outside the checkout.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

install() {
    "$1/bin/python" -m pip install --quiet --no-compile --constraint "$checkout/constraints.txt" "$2"
}

"$checkout/.venv/bin/python" -m build --outdir dist "$checkout" > build.log
wheel=$(echo "$scratch"/dist/*.whl)

"$checkout/.venv/bin/python" -m venv from-wheel
install from-wheel "$wheel"
from-wheel/bin/vfefl bench --params 30 --clients 3 > /dev/null
if from-wheel/bin/vfefl simulate 2> refusal.txt; then
    echo "simulate ran without the lab extra" >&2
    exit 1
fi
grep -F '[lab]' refusal.txt
install from-wheel "$wheel[lab]"

# Users have Python 3.15, though the test environment cannot be built on it.
"$(command -v python3.15 || echo "$checkout/.venv/bin/python")" -m venv from-git
install from-git "vfefl[lab] @ git+file://localhost$checkout" # older pips need a host

for environment in from-wheel from-git; do
    "$environment/bin/vfefl" simulate --clients 5 --malicious 1 --rounds 1 --out "$environment-run"
    test -s "$environment-run/model.safetensors" -a -s "$environment-run/report.html"
done
