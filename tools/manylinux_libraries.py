"""Fetches the libraries that `make wheel` links, from conda-forge and from Debian."""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from environments import CommandFailed, run

CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
# % stands for the platform. GCC's version is the one that conda-forge's LLVM was built with.
TOOLCHAIN = [
    "sysroot_%=2.28",
    "kernel-headers_%=4.18",
    "libgcc-devel_%=14",
    "libstdcxx-devel_%=14",
]
X86_LIBRARIES = [
    "libgcc=14",
    "libstdcxx=14",
    "llvmdev=22",
    "zlib=1",
    "zstd-static=1",
    "zstd=1",
    # Debian 12's, which the tests run on.
    "ucx=1.13.1",
    "libnuma=2",
]
ARM_LIBRARIES = ["llvm-22-dev", "zlib1g-dev", "libzstd-dev", "libucx-dev", "libucx0"]
ARM_TEST_LIBRARIES = ["libgtest-dev", "googletest", "libc6", "libgcc-s1", "libnuma1"]


def fetch_from_conda(prefix: Path, processor: str, packages: list[str]) -> None:
    platform = CONDA_PLATFORMS[processor]
    source = ["--override-channels", "-c", "conda-forge", "--platform", platform]
    # UCX would bring CUDA, and would look for its settings in this folder on every user's machine.
    bare = ["--no-deps", "--relocate-prefix", "/usr"]
    names = [name.replace("%", platform) for name in packages]
    run("micromamba", "create", "-y", "-p", prefix, *source, *bare, *names)


def unpack_arm_packages(root: Path, packages: list[str]) -> None:
    """apt gets lists of its own, so this machine's packages stay as they are."""
    with tempfile.TemporaryDirectory() as temporary:
        state = Path(temporary)
        (state / "lists" / "partial").mkdir(parents=True)
        settings = {
            "APT::Architecture": "arm64",
            "APT::Architectures": "arm64",
            "Dir::State": state,
            "Dir::State::status": "/dev/null",
            "Dir::Cache": state,
        }
        apt = ["apt-get", *(f"-o{name}={value}" for name, value in settings.items())]
        run(*apt, "update")
        run(*apt, "download", *packages, cwd=state)
        for package in state.glob("*.deb"):
            run("dpkg-deb", "--extract", package, root)


def fetch(prefix: Path, processor: str) -> None:
    shutil.rmtree(prefix, ignore_errors=True)
    if processor == "aarch64":
        fetch_from_conda(prefix, processor, [*TOOLCHAIN, "libstdcxx"])  # For its licence.
        unpack_arm_packages(prefix / "debian", ARM_LIBRARIES + ARM_TEST_LIBRARIES)
    else:
        fetch_from_conda(prefix, processor, TOOLCHAIN + X86_LIBRARIES)


def keep_licences(prefix: Path) -> None:
    """Most packages leave theirs in micromamba's cache."""
    for record in prefix.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        licences = Path(package["extracted_package_dir"], "info", "licenses")
        if licences.exists():
            shutil.copytree(licences, prefix / "share" / "licenses" / package["name"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("processor", choices=CONDA_PLATFORMS)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    prefix = arguments.folder.resolve()
    try:
        fetch(prefix, arguments.processor)
    except CommandFailed as failure:
        sys.exit(str(failure))
    keep_licences(prefix)


if __name__ == "__main__":
    main()
