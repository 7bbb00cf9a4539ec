"""Builds what a release consists of: the manylinux wheel, the native archive and the sdist."""

import argparse
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

PLATFORM = "manylinux_2_28_x86_64"
NATIVE_FOLDERS = ("bin", "lib", "share")
# It links the machine's own verbs libraries, which manylinux forbids, so only the archive has it.
INFINIBAND_MODULE = "lib/nybble-ucx/ucx/libuct_ib.so.0"


def run_module(*words: str | Path) -> None:
    # auditwheel looks for patchelf on the path.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run([sys.executable, "-m", *words], env=os.environ | {"PATH": path})
    if result.returncode != 0:
        sys.exit(result.returncode)


def build_wheel(folder: Path, output: Path) -> Path:
    with tempfile.TemporaryDirectory() as unchecked:
        settings = [
            f"-Cbuild-dir={folder / 'objects'}",
            f"-Ccmake.define.NYBBLE_MANYLINUX={folder / 'libraries'}",
            f"-Cwheel.exclude={Path(INFINIBAND_MODULE).name}",
        ]
        run_module("build", "--no-isolation", "--wheel", "--outdir", unchecked, *settings)
        policy = ["--plat", PLATFORM, "--only-plat"]
        run_module("auditwheel", "repair", *policy, "-w", output, *Path(unchecked).iterdir())
    (wheel,) = output.glob("*.whl")
    return wheel


def archive_native_parts(wheel: Path, folder: Path) -> None:
    """They come from the wheel, so that auditwheel's check holds for them too."""
    release = "-".join(wheel.name.split("-")[:2])
    path = wheel.with_name(f"{release}-linux-x86_64.tar.gz")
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
        add(INFINIBAND_MODULE, (folder / "objects" / INFINIBAND_MODULE).read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds libraries/, and the build")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    with tempfile.TemporaryDirectory() as temporary:
        staged = Path(temporary)
        archive_native_parts(build_wheel(folder, staged), folder)
        run_module("build", "--no-isolation", "--sdist", "--outdir", staged)
        arguments.output.mkdir(parents=True, exist_ok=True)
        for file in sorted(staged.iterdir()):
            print(f"{shutil.copy(file, arguments.output)}: {file.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
