#!/bin/sh
# install_packages.sh PACKAGE...: installs those of the Debian or Ubuntu packages that are missing.
# In a name, % stands for the version of LLVM: one that is installed, or else the best that apt has.
set -eu

llvm_versions="22 19"
wanted=$*

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian or Ubuntu. Going on as if these were there: $wanted" | sed s/%/22/g >&2
  exit 0
fi

is_installed() { dpkg-query -W -f '${Status}\n' "$1" 2>/dev/null | grep -q 'ok installed'; }
is_available() { LC_ALL=C apt-cache policy "$1" | grep -q 'Candidate: [0-9]'; }

llvm_version() {
  for test in is_installed is_available; do
    for version in $llvm_versions; do
      $test "llvm-$version-dev" && echo "$version" && return
    done
  done
  echo "${llvm_versions%% *}"
}

missing() {
  for package in $(echo "$wanted" | sed "s/%/$(llvm_version)/g"); do
    is_installed "$package" || printf ' %s' "$package"
  done
}

[ -n "$(missing)" ] || exit 0

as_root=
if [ "$(id -u)" -ne 0 ]; then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing, and there is no sudo. As root, run:" >&2
    echo "  apt-get update && apt-get install$(missing)" >&2
    exit 1
  fi
  as_root=sudo
fi

echo "Installing the packages that are missing."
# One unreachable source is no reason to stop: the next check says what is not to be had.
$as_root apt-get update -qq || true
packages=$(missing)
for package in $packages; do
  is_available "$package" && continue
  echo "apt has no package $package on this machine." >&2
  case $package in *-22*)
    echo "Add the LLVM project's apt repository for your release, or use Debian 12 or later" >&2
    echo "with its security updates." >&2 ;;
  esac
  exit 1
done
echo "apt-get install$packages"
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
