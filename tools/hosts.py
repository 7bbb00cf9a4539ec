"""Runs one build of Nybble in real PJRT hosts, each installed in an environment of its own."""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from environments import NEWEST_PYTHONS, CommandFailed, create, run

from nybble.paths import command_path, library_path

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "tests" / "hosts"
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "-q"]


def environment(folder: Path, minors: range, *requirements: str) -> Path:
    python = create(folder, minors)
    run(*PIP, "--python", python, "install", "--no-compile", "--upgrade", *requirements)
    return python


def environment_with(wheel: Path, folder: Path, minors: range, *requirements: str) -> Path:
    python = environment(folder, minors, *requirements)
    run(*PIP, "--python", python, "install", "--no-deps", "--force-reinstall", wheel)
    return python


def jax(release: str | None, minors: range, folder: Path, wheel: Path) -> str:
    requirements = [f"jax=={release}", f"jaxlib=={release}"] if release else ["jax"]
    python = environment_with(wheel, folder, minors, *requirements)
    training = run(python, PROGRAMS / "jax_training.py", JAX_PLATFORMS="nybble")
    features = run(python, PROGRAMS / "jax_features.py", JAX_PLATFORMS="nybble", NYBBLE_DEVICES="2")
    return f"{training}; {features}"


def keras(folder: Path, wheel: Path) -> str:
    python = environment_with(wheel, folder, NEWEST_PYTHONS, "jax", "keras", "scipy")
    return run(python, PROGRAMS / "keras_models.py", JAX_PLATFORMS="nybble", KERAS_BACKEND="jax")


def converter(host: str, folder: Path, wheel: Path) -> str:
    """Runs a section of the page on converting, which installs the converter itself."""
    python = environment_with(wheel, folder, NEWEST_PYTHONS, "jax", "markdown-it-py", "pip")
    runner, page = ROOT / "tests" / "python" / "pages.py", ROOT / "docs" / "converting.md"
    return run(python, runner, page, host, JAX_PLATFORMS="nybble")


def pypjrt(folder: Path, _wheel: Path) -> str:
    python = environment(folder, range(11, 15), "pypjrt")
    program = run(python, PROGRAMS / "pypjrt_program.py", PYPJRT_PLUGIN=library_path())
    return f"{program}; conformance: {run(python, '-m', 'pypjrt.conform', library_path())}"


def gomlx(_folder: Path, _wheel: Path) -> str:
    return run("go", "run", ".", library_path(), cwd=PROGRAMS / "gomlx", CGO_ENABLED="1")


def rust(folder: Path, _wheel: Path) -> str:
    if not shutil.which("cargo"):
        raise CommandFailed("cargo is not installed")
    # The crate generates its bindings as it builds.
    packages = ["libclang1-%", "libprotobuf-dev", "protobuf-compiler"]
    run(ROOT / "tools" / "install_packages.sh", *packages)
    # Cargo writes its lock file beside the sources, so it gets a copy.
    shutil.copytree(PROGRAMS / "rust", folder, dirs_exist_ok=True)
    return run("cargo", "run", "--quiet", "--", library_path(), cwd=folder)


def inspect_cuda(release: str, api_version: str, folder: Path, _wheel: Path) -> str:
    """Reads a real vendor's table, which needs no GPU."""
    if not any(folder.glob("**/*.so")):
        options = ["--no-deps", "--only-binary=:all:", "--python-version=3.13", "--target"]
        run(*PIP, "install", *options, folder, f"jax-cuda12-pjrt=={release}")
    command = [command_path(), "inspect", "--json", str(next(folder.glob("**/*.so")))]
    report = json.loads(subprocess.run(command, capture_output=True).stdout or "{}")
    if report.get("api_version") != api_version or not report["extensions"]:
        raise CommandFailed(f"expected PJRT {api_version} with extensions, but read {report}")
    return f"inspect reads PJRT {api_version} and {len(report['extensions'])} extensions"


HOSTS: dict[str, Callable[[Path, Path], str]] = {
    "jax-0.4.30": partial(jax, "0.4.30", range(10, 13)),
    "jax-0.4.35": partial(jax, "0.4.35", range(10, 14)),
    "jax-0.5.3": partial(jax, "0.5.3", range(10, 14)),
    "jax-0.6.2": partial(jax, "0.6.2", range(10, 14)),
    "jax-0.8.3": partial(jax, "0.8.3", range(11, 15)),
    "jax-0.10.2": partial(jax, "0.10.2", range(11, 15)),
    "jax-0.11.2": partial(jax, "0.11.2", range(12, 15)),
    "jax-0.12.1": partial(jax, "0.12.1", range(13, 15)),
    "jax-newest": partial(jax, None, NEWEST_PYTHONS),
    "keras": keras,
    "onnx": partial(converter, "onnx"),
    "pytorch": partial(converter, "pytorch"),
    "pypjrt": pypjrt,
    "gomlx": gomlx,
    "rust": rust,
    "cuda-0.4.30": partial(inspect_cuda, "0.4.30", "0.54"),
    "cuda-0.12.1": partial(inspect_cuda, "0.12.1", "0.118"),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheel", type=Path, required=True)
    parser.add_argument("--folder", type=Path, required=True, help="where the hosts are kept")
    parser.add_argument("hosts", nargs="*", metavar="HOST", help=", ".join(HOSTS))
    arguments = parser.parse_args()
    if unknown := set(arguments.hosts) - set(HOSTS):
        parser.error(f"unknown hosts {sorted(unknown)}; there are {', '.join(HOSTS)}")

    failures = 0
    for name in arguments.hosts or HOSTS:
        print(f"{name:12} ", end="", flush=True)
        try:
            print(HOSTS[name](arguments.folder.resolve() / name, arguments.wheel.resolve()))
        except CommandFailed as failure:
            print(f"FAILED\n{failure}")
            failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
