#!/usr/bin/env bash
# package.sh PLATFORM: packs build/ into a wheel and an archive of the C package,
# in dist/. It fails unless auditwheel finds that both run on that platform.
set -euo pipefail
cd "$(dirname "$0")/.."
platform=$1 stage=$PWD/build/package/stage
rm -rf "$stage"
mkdir -p "$stage/source/python" dist

# The library is already built, so the backend only has to pack it.
cp pyproject.toml README.md "$stage/source"
cp -r python/ssm_kernels "$stage/source/python"
cmake --install build --component python --strip --prefix "$stage/source/python" >/dev/null
python -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$stage" "$stage/source" \
  --config-settings wheel.cmake=false --config-settings wheel.platlib=true
wheel=$(echo "$stage"/*.whl)
name=ssm-$(basename "$wheel" | cut -d- -f2)-$platform
cmake --install build --strip --prefix "$stage/$name" >/dev/null

# auditwheel reads only wheels, so the tools and libraries join a copy of it.
python -m wheel unpack --dest "$stage/audit" "$wheel" >/dev/null
cp -r "$stage/$name"/{bin,lib*} "$stage"/audit/*/
python -m wheel pack --dest-dir "$stage/audit" "$stage"/audit/*/ >/dev/null
auditwheel show --json "$stage"/audit/*.whl >"$stage/audit.json"
python - "$stage/audit.json" "$platform" <<'END'
import json, re, sys

report, wanted = json.load(open(sys.argv[1])), sys.argv[2]
found = report["overall_tag"]
minor = lambda tag: re.match(r"manylinux_2_(\d+)", tag)
if not minor(found) or int(minor(found)[1]) > int(minor(wanted)[1]):
    sys.exit(f"the binaries suit {found}, not {wanted}; see {sys.argv[1]}, or build on Debian 12")
END

auditwheel repair --plat "$platform" --only-plat --wheel-dir dist "$wheel"
tar -czf "dist/$name.tar.gz" --owner=0 --group=0 -C "$stage" "$name"
rm -r "$stage"
ls dist/*"$platform"*
