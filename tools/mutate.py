"""Remove each verifier and holder check in turn, and confirm that a test fails.

    python tools/mutate.py [TEXT ...]

With TEXT, only the checks whose place or reason contains it are removed. The checks are every
`require`, `Equation`, `Claim` and `raise InvalidMessage` under SOURCES. In a temporary copy of the
package, each is wrapped by `mutation_probe`. A first run of TESTS records which tests trip which
check, and then those tests run again with that check switched off.
"""

import ast
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PROBE = "mutation_probe"
SOURCES = ["algebra", "proofs", "ccdvfe", "protocol"]
TESTS = ["tests/cheating", "tests/algebra/test_curve.py", "tests/algebra/test_classgroup.py"]
MOST_TESTS = 8
OUTCOMES = {
    "accepted": "a cheat is accepted without it",
    "noticed": "without it the cheat fails in another way",
    "SURVIVED": "no test fails without it",
}


@dataclass(frozen=True)
class Check:
    place: str
    reason: str


class Instrumenter(ast.NodeTransformer):
    def __init__(self, file: str) -> None:
        self._file = file
        self.checks: list[Check] = []

    def _probe(self, function: str, node: ast.Call | ast.Raise, reason: ast.expr) -> ast.Call:
        place = f"{self._file}:{node.lineno}"
        self.checks.append(Check(place, ast.unparse(reason)))
        callee = ast.parse(f"__import__({PROBE!r}).{function}", mode="eval").body
        return ast.Call(callee, [ast.Constant(place)], [])

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        name = ast.unparse(node.func).rpartition(".")[2]
        if name == "require" and ast.unparse(node.func) != "np.require":
            probe = self._probe("condition", node, node.args[1])
            probe.args.append(node.args[0])
            node.args[0] = probe
        elif name in ("Equation", "Claim"):
            probe = self._probe(name.lower(), node, node.args[0])
            probe.args.append(node)
            return probe
        return node

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        if isinstance(node.exc, ast.Name):  # a failure that was kept for later
            reason: ast.expr = node.exc
        elif isinstance(node.exc, ast.Call) and ast.unparse(node.exc.func) == "InvalidMessage":
            reason = node.exc.args[0]
        else:
            return node
        return ast.If(self._probe("enforced", node, reason), [node], [])


def instrument(package: Path) -> list[Check]:
    checks = []
    for path in sorted(file for source in SOURCES for file in (package / source).rglob("*.py")):
        instrumenter = Instrumenter(path.relative_to(package).as_posix())
        tree = instrumenter.visit(ast.parse(path.read_text()))
        path.write_text(ast.unparse(ast.fix_missing_locations(tree)))
        checks += instrumenter.checks
    return checks


def run_tests(copy: Path, tests: list[str], removed: str = "") -> dict[str, Any]:
    """Each test's outcome, its time and the checks that it tripped."""
    report = copy / "report.json"
    report.unlink(missing_ok=True)
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(copy), str(Path(__file__).parent)]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "MUTATION_REMOVED": removed,
        "MUTATION_REPORT": str(report),
    }
    options = ["-q", "--tb=no", "-p", PROBE, "-p", "no:cacheprovider"]
    command = [sys.executable, "-m", "pytest", *options, *tests]
    run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if run.returncode not in ((0, 1) if removed else (0,)):
        sys.exit(
            f"the tests must run, and pass with every check in place:\n{run.stdout}{run.stderr}"
        )
    results: dict[str, Any] = json.loads(report.read_text())
    return results


def outcome_without(check: Check, copy: Path, recorded: dict[str, Any]) -> str:
    tests = [test for test, result in recorded.items() if check.place in result["tripped"]]
    tests.sort(key=lambda test: recorded[test]["seconds"])
    for start in range(0, len(tests), MOST_TESTS):
        results = run_tests(copy, tests[start : start + MOST_TESTS], check.place)
        for outcome in ("accepted", "noticed"):
            if any(result["outcome"] == outcome for result in results.values()):
                return outcome
    return "SURVIVED"


def main(wanted: list[str]) -> int:
    started, counts = time.monotonic(), Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        package = shutil.copytree(
            ROOT / "src/vfefl", copy / "vfefl", ignore=shutil.ignore_patterns("__pycache__")
        )
        checks = instrument(package)
        recorded = run_tests(copy, TESTS)
        for check in checks:
            if not wanted or any(text in f"{check.place} {check.reason}" for text in wanted):
                outcome = outcome_without(check, copy, recorded)
                counts[outcome] += 1
                print(f"{outcome:8}  {check.place:28}  {check.reason}", flush=True)
    print(f"\n{counts.total()} checks in {time.monotonic() - started:.0f} s")
    for outcome, meaning in OUTCOMES.items():
        print(f"{counts[outcome]:3} {outcome}: {meaning}")
    return int(counts["SURVIVED"] > 0 or not counts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
