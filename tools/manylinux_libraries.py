"""Fetches from conda-forge the libraries that `make wheel` links, all built for an old glibc."""

import argparse
import json
import shutil
import sys
from pathlib import Path

from environments import CommandFailed, run

PACKAGES = [
    "sysroot_linux-64=2.28",
    "kernel-headers_linux-64=4.18",
    # The GCC that LLVM was built with.
    "libgcc=14",
    "libgcc-devel_linux-64=14",
    "libstdcxx=14",
    "libstdcxx-devel_linux-64=14",
    "llvmdev=22",
    "zlib=1",
    "zstd-static=1",
    "zstd=1",
    # Debian 12's, which the tests run on.
    "ucx=1.13.1",
    "libnuma=2",
]


def fetch(prefix: Path) -> None:
    if not shutil.which("micromamba"):
        raise CommandFailed(
            "this needs micromamba, to fetch libraries from conda-forge: install it"
        )
    shutil.rmtree(prefix, ignore_errors=True)
    channel = ["--override-channels", "-c", "conda-forge"]
    # UCX would bring CUDA, and would look for its settings in this folder on every user's machine.
    bare = ["--no-deps", "--relocate-prefix", "/usr"]
    run("micromamba", "create", "-y", "-p", prefix, *channel, *bare, *PACKAGES)


def keep_licences(prefix: Path) -> None:
    """Most packages leave theirs in micromamba's cache."""
    for record in prefix.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        licences = Path(package["extracted_package_dir"], "info", "licenses")
        if licences.exists():
            shutil.copytree(licences, prefix / "share" / "licenses" / package["name"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    prefix = parser.parse_args().folder.resolve()
    try:
        fetch(prefix)
    except CommandFailed as failure:
        sys.exit(str(failure))
    keep_licences(prefix)


if __name__ == "__main__":
    main()
