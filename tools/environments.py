"""Makes a Python environment with a recent interpreter, as the newest JAX needs."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

# The minor versions of Python 3 for which pip picks the newest JAX.
NEWEST_PYTHONS = range(13, 15)


class CommandFailed(Exception):
    pass


def run(*command: str | Path, cwd: Path | None = None, **variables: str) -> str:
    """Runs a command, and returns the last line that it prints."""
    try:
        result = subprocess.run(
            command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True
        )
    except FileNotFoundError:
        raise CommandFailed(f"{command[0]} is not installed") from None
    if result.returncode != 0:
        raise CommandFailed(result.stdout + result.stderr)
    return result.stdout.strip().rpartition("\n")[2].strip()


def find_python(minors: range, folder: Path) -> Path:
    """The newest Python 3 in a range: on the path, kept by pyenv, or else from conda-forge."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for minor in reversed(minors):
        on_path = shutil.which(f"python3.{minor}")
        for candidate in [*pyenv.glob(f"versions/3.{minor}.*/bin/python"), on_path]:
            if candidate and subprocess.run([candidate, "-V"], capture_output=True).returncode == 0:
                return Path(candidate)
    wanted = f"python>=3.{minors.start},<3.{minors.stop}"
    if not shutil.which("micromamba"):
        raise CommandFailed(f"this needs {wanted}: install one, or micromamba to fetch it")
    prefix = folder.with_name(f"{folder.name}-python")
    run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", wanted)
    return prefix / "bin" / "python"


def create(folder: Path, minors: range) -> Path:
    """The environment's interpreter. It has no pip of its own: use pip's --python."""
    python = folder / "bin" / "python"
    if not python.exists():
        run(find_python(minors, folder), "-m", "venv", "--without-pip", folder)
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    try:
        create(parser.parse_args().folder.resolve(), NEWEST_PYTHONS)
    except CommandFailed as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    main()
