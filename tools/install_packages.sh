#!/bin/sh
# install_packages.sh PACKAGE...: installs those of the Debian or Ubuntu packages that are missing.
set -eu

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian or Ubuntu. Going on as if these were installed: $*" >&2
  exit 0
fi

missing=
for package in "$@"; do
  dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root=
if [ "$(id -u)" -ne 0 ]; then
  if ! command -v sudo >/dev/null; then
    echo "These packages are missing, and there is no sudo. As root: apt-get install$missing" >&2
    exit 1
  fi
  as_root=sudo
fi

echo "Installing$missing"
# One unreachable source is no reason to stop: the next check says what is not to be had.
$as_root apt-get update -qq || true
for package in $missing; do
  if ! LC_ALL=C apt-cache policy "$package" | grep -q 'Candidate: [0-9]'; then
    echo "apt has no package $package on this machine." >&2
    case $package in *-22*)
      echo "Nybble needs LLVM 22. Add the LLVM project's apt repository for your release," >&2
      echo "or use a release that has llvm-22-dev, such as Debian 12 with its updates." >&2 ;;
    esac
    exit 1
  fi
done
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
