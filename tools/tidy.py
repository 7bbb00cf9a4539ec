"""Runs clang-tidy on each file of a CMake build, several at a time."""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()

    # A file that is compiled once for each instruction set is checked once, for the last.
    commands = json.loads((arguments.build / "compile_commands.json").read_text())
    by_file = {
        command["file"]: command for command in commands if "cmake_pch" not in command["file"]
    }

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "compile_commands.json").write_text(json.dumps(list(by_file.values())))

        def passes(file: str) -> bool:
            command = ["clang-tidy-22", "--quiet", "-p", folder, file]
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode != 0:
                print(result.stdout or result.stderr, flush=True)
            return result.returncode == 0

        with ThreadPoolExecutor(arguments.jobs) as pool:
            failures = list(pool.map(passes, by_file)).count(False)
    print(f"clang-tidy: {len(by_file)} files, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
