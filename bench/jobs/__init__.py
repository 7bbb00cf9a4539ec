"""The parts of bench_processes.py. They use the model and the launcher of examples/processes."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "examples" / "processes"))
