"""The example that trains on several processes."""

import re
import subprocess
import sys

from conftest import ROOT

TRAIN = [sys.executable, ROOT / "examples" / "processes" / "train.py"]


def test_the_loss_falls_with_fully_sharded_weights():
    command = [*TRAIN, "--processes", "2", "--parallelism", "full", "--steps", "20"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("2 processes, 2 nybble devices")
    first, *_, last = map(float, re.findall(r"loss (\S+)", result.stdout))
    assert first > 5 and last < 3.5
