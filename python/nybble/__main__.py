"""Hands over to the native `nybble` command."""

import os
import sys

from nybble.paths import command_path


def main() -> None:
    os.execv(command_path(), ["nybble", *sys.argv[1:]])


if __name__ == "__main__":
    main()
