"""StableHLO's own test programs, from the folder that NYBBLE_CORPUS names."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from command import command

CORPUS = Path(os.environ.get("NYBBLE_CORPUS", ""))
pytestmark = pytest.mark.skipif(
    not os.environ.get("NYBBLE_CORPUS"), reason="NYBBLE_CORPUS is unset"
)

# These drive features of the reference tool: its --args flag, and probes that write files.
NOT_COUNTED = {"api_input_arguments", "probe"}

# docs/stablehlo.md gives the reason for each.
EXCEPTIONS = {
    "cumprod_complex64_8_9",
    "fft_complex128_14_15_16_17",
    "fft_float32_14_15_16_17",
    "fft_float64_14_15_16_17",
    "conv_general_dilated_float32_2_3_9_float32_12_1_3",
    "triangular_solve_float32_2_8_8_float32_2_10_8",
    "pow_complex64_20_30_complex64_20_30",
    "sin_complex64_20_20",
    "sinh_float32_20_20_chlo",
}


@pytest.mark.parametrize("fold", [1, 0])
@pytest.mark.parametrize("folder", ["interpret", "math", "testdata"])
def test_programs_pass_their_checks(folder, fold):
    files = [
        path for path in sorted((CORPUS / folder).rglob("*.mlir")) if path.stem not in NOT_COUNTED
    ]
    assert files
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda path: command("run", path, fold=fold), files)
    failures = {path.stem: r.stderr for path, r in zip(files, results, strict=True) if r.returncode}
    assert not {name: why for name, why in failures.items() if name not in EXCEPTIONS}
    # Even the exceptions run, and miss only a tolerance.
    assert all(re.search("the check at .* failed", why) for why in failures.values())


def test_artifacts_of_every_version_agree_with_their_text():
    artifacts = sorted((CORPUS / "vhlo").glob("*.mlir.bc"))
    assert len(artifacts) >= 32
    for artifact in artifacts:
        binary = command("dump", "--all-elements", artifact)
        text = command("dump", "--all-elements", artifact.with_suffix(""))
        assert (binary.stderr, text.stderr) == ("", "")
        heading, body = binary.stdout.split("\n", 1)
        assert "StableHLO_v" in heading
        assert "unreadable" not in body and "vhlo." not in body
        assert body == text.stdout, artifact.name
