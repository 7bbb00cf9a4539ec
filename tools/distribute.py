"""Builds a release: a manylinux wheel and a native archive for each processor, and the sdist."""

import argparse
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

GLIBC_MINOR = 28
NATIVE_FOLDERS = ("bin", "lib", "share")
# It links the machine's own verbs libraries, which manylinux forbids, so only the archive has it.
INFINIBAND_MODULE = "lib/nybble-ucx/ucx/libuct_ib.so.0"


def run_module(*words: str | Path, **variables: str) -> None:
    # auditwheel looks for patchelf on the path.
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run([sys.executable, "-m", *words], env=os.environ | variables)
    if result.returncode != 0:
        sys.exit(result.returncode)


def build_wheel(folder: Path, processor: str, output: Path) -> Path:
    with tempfile.TemporaryDirectory() as unchecked:
        settings = [
            f"-Cbuild-dir={folder / 'objects'}",
            f"-Ccmake.define.NYBBLE_MANYLINUX={folder / 'libraries'}",
            f"-Cwheel.exclude={Path(INFINIBAND_MODULE).name}",
        ]
        build = ["build", "--no-isolation", "--wheel", "--outdir", unchecked, *settings]
        run_module(*build, _PYTHON_HOST_PLATFORM=f"linux-{processor}")
        # Only "auto" serves another processor. The Arm wheel uses the machine's own UCX.
        policy = ["--plat", "auto", *(["--exclude", "libuc?.so.0"] * (processor == "aarch64"))]
        run_module("auditwheel", "repair", *policy, "-w", output, *Path(unchecked).iterdir())
    (wheel,) = output.glob(f"*{processor}.whl")
    if min(map(int, re.findall(r"manylinux_2_(\d+)", wheel.name))) > GLIBC_MINOR:
        sys.exit(f"{wheel.name} needs a newer glibc than 2.{GLIBC_MINOR}")
    # It may find that an older one would do, but that is never tested.
    tag = f"manylinux_2_{GLIBC_MINOR}_{processor}"
    run_module("wheel", "tags", "--remove", "--platform-tag", tag, wheel)
    return next(output.glob(f"*{tag}.whl"))


def archive_native_parts(wheel: Path, folder: Path, processor: str) -> None:
    """They come from the wheel, so that auditwheel's check holds for them too."""
    release = "-".join(wheel.name.split("-")[:2])
    path = wheel.with_name(f"{release}-linux-{processor}.tar.gz")
    with zipfile.ZipFile(wheel) as source, tarfile.open(path, "w:gz") as archive:

        def add(name: str, contents: bytes) -> None:
            entry = tarfile.TarInfo(f"{release}/{name}")
            entry.size = len(contents)
            entry.mode = 0o755 if name.startswith("bin/") else 0o644
            entry.mtime = int(wheel.stat().st_mtime)
            archive.addfile(entry, io.BytesIO(contents))

        for member in source.infolist():
            name = member.filename.removeprefix("nybble/")
            if not member.is_dir() and name.partition("/")[0] in NATIVE_FOLDERS:
                add(name, source.read(member))
        if (module := folder / "objects" / INFINIBAND_MODULE).exists():
            add(INFINIBAND_MODULE, module.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds PROCESSOR/libraries, and the builds")
    parser.add_argument("output", type=Path)
    parser.add_argument("processors", nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        staged = Path(temporary)
        for processor in arguments.processors:
            folder = arguments.folder.resolve() / processor
            archive_native_parts(build_wheel(folder, processor, staged), folder, processor)
        run_module("build", "--no-isolation", "--sdist", "--outdir", staged)
        arguments.output.mkdir(parents=True, exist_ok=True)
        for file in sorted(staged.iterdir()):
            print(f"{shutil.copy(file, arguments.output)}: {file.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
