#!/usr/bin/env bash
# Installs the committed tree from a wheel and from a git URL, and uses each outside the checkout.
# usage: check_install.sh PYTHON, an interpreter that has the dependencies already
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$("$1" -c 'import sys; print(sys.executable)')
libraries=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

git clone --quiet "$checkout" clone
"$python" -m pip wheel --quiet --no-deps --wheel-dir wheels ./clone
rm -rf clone
cat > mine.py <<'PYTHON'
from fedqv import Aggregator


class Mine(Aggregator):
    def aggregate(self, reports):
        return reports.updates.median(dim=0).values
PYTHON

for source in wheels/*.whl "git+file://$checkout"; do
    rm -rf venv runs
    "$python" -m venv venv
    venv/bin/python -m pip install --quiet --no-deps "$source"
    # A plain path lends the dependencies, but not the hook behind the checkout's editable install.
    echo "$libraries" > "$(venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/lent.pth"
    venv/bin/python -c 'import fedqv, sys; assert fedqv.__file__.startswith(sys.prefix), fedqv.__file__'
    venv/bin/fedqv-cli fit --rounds 2 --grid.aggregator '[FedQV, mine.Mine]' --workers 2 --wandb.mode offline
    venv/bin/fedqv-cli report runs > /dev/null
    test -s runs/report.html
    venv/bin/fedqv-cli leaderboard > board.txt
    grep -q TrimmedMean board.txt
done
