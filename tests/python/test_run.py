"""The run and dump commands."""

import subprocess

import numpy as np
import pytest
from command import command, evaluate

from nybble.paths import command_path

NEGATE = """func.func @main(%x: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %0 = stablehlo.negate %x : tensor<?x3xf32>
  return %0 : tensor<?x3xf32>
}"""
X = np.arange(1, 7, dtype=np.float32).reshape(2, 3)


def checks(name, check):
    return f"""func.func @{name}() {{
      %one = stablehlo.constant dense<[0.0, 1.0]> : tensor<2xf32>
      %near = stablehlo.constant dense<[0.0, 0x3F800002]> : tensor<2xf32>
      {check}
      return
    }}
    """


@pytest.mark.parametrize(
    ("check", "passes"),
    [
        ("check.expect_eq %one, %one : tensor<2xf32>", True),
        ("check.expect_eq %one, %near : tensor<2xf32>", False),
        ("check.expect_eq_const %one, dense<1.0> : tensor<2xf32>", False),
        ("check.expect_almost_eq %one, %near : tensor<2xf32>", True),
        ("check.expect_almost_eq %one, %near, tolerance = 1.0e-7 : tensor<2xf32>", False),
        ("check.expect_almost_eq_const %one, dense<[0.0, 1.0002]> : tensor<2xf32>", False),
        ("check.expect_almost_eq_const %one, dense<[0.0, 0x7FC00000]> : tensor<2xf32>", False),
        (
            "check.expect_close %one, %near, max_ulp_difference = 2 : tensor<2xf32>, tensor<2xf32>",
            True,
        ),
        (
            "check.expect_close %one, %near, max_ulp_difference = 1 : tensor<2xf32>, tensor<2xf32>",
            False,
        ),
        (
            "stablehlo.custom_call @check.expect_close(%one, %near)"
            " : (tensor<2xf32>, tensor<2xf32>) -> ()",
            True,
        ),
        (
            "stablehlo.custom_call @check.expect_eq(%one, %near)"
            " : (tensor<2xf32>, tensor<2xf32>) -> ()",
            False,
        ),
    ],
)
@pytest.mark.parametrize("fold", [0, 1])
def test_checks(check, passes, fold):
    result = command("run", "-", stdin=checks("test", check), fold=fold)
    assert result.returncode == (0 if passes else 1)
    assert ("the check at line 4, column 7 failed for 1 of 2" in result.stderr) != passes


def test_every_test_function_runs_even_after_a_failure():
    good, bad = (f"check.expect_eq %one, %{other} : tensor<2xf32>" for other in ["one", "near"])
    text = (
        checks("a", bad)
        + checks("b", good)
        + "\n// -----\nnonsense\n// -----\n"
        + checks("c", good)
    )
    result = command("run", "-", stdin=text)
    assert (result.returncode, result.stdout) == (1, "@a\n@b\n@c\n2 passed, 2 failed\n")
    assert "@a: " in result.stderr and "at [1] found 1.0, expected 1.0000002" in result.stderr
    assert (
        command(
            "run", "-", "--function", "b", stdin=checks("a", bad) + checks("b", good)
        ).returncode
        == 0
    )


@pytest.mark.parametrize("stored", [X, np.asfortranarray(X), X.astype(">f4"), X[:0]])
def test_npy_files(stored, tmp_path):
    np.testing.assert_array_equal(evaluate(tmp_path, NEGATE, [stored], [np.float32])[0], -stored)


def test_results_are_printed(tmp_path):
    np.save(tmp_path / "x.npy", X)
    result = command("run", "-", tmp_path / "x.npy", stdin=NEGATE)
    assert result.stdout == "f32[2,3]\n[[-1.0, -2.0, -3.0],\n [-4.0, -5.0, -6.0]]\n"


@pytest.mark.parametrize(
    ("inputs", "results", "message"),
    [
        ([], 1, "needs 1 .npy files, not 0"),
        ([X.astype(float)], 1, "input0.npy: it holds float64, but the program takes float32"),
        ([X.T], 1, r"it holds f32\[3,2\], but the program takes tensor<\?x3xf32>"),
        ([np.zeros(2, "f4,f4")], 1, "not that of a plain array"),
        ([X], 2, "1 results, but --output was given 2 times"),
    ],
)
def test_wrong_files_are_refused(inputs, results, message, tmp_path):
    with pytest.raises(AssertionError, match=message):
        evaluate(tmp_path, NEGATE, inputs, [np.float32] * results)


def test_dump_shows_a_program_that_cannot_run():
    result = command("dump", "-", stdin=NEGATE.replace("stablehlo.negate", "my.op"))
    assert '%1 = "my.op"(%0) : (tensor<?x3xf32>) -> tensor<?x3xf32>' in result.stdout


def test_a_sharded_program_takes_and_gives_whole_arrays(tmp_path):
    text = """module attributes {mhlo.num_partitions = 2 : i32} {
      sdy.mesh @mesh = <["x"=2]>
      func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
        %0 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"x"}, {}]>]
            out_shardings=[<@mesh, [{"x"}, {}]>] manual_axes={"x"} (%row: tensor<1x3xf32>) {
          %other = "stablehlo.collective_permute"(%row) {
            source_target_pairs = dense<[[0, 1], [1, 0]]> : tensor<2x2xi64>,
            channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>
          } : (tensor<1x3xf32>) -> tensor<1x3xf32>
          sdy.return %other : tensor<1x3xf32>
        } : (tensor<2x3xf32>) -> tensor<2x3xf32>
        return %0 : tensor<2x3xf32>
      }
    }"""
    np.testing.assert_array_equal(evaluate(tmp_path, text, [X], [np.float32])[0], X[::-1])


def test_run_parallel_runs_a_function_on_each_device():
    text = """func.func @identify() -> tensor<ui32> {
      %0 = stablehlo.replica_id : tensor<ui32>
      return %0 : tensor<ui32>
    }
    func.func @main() -> (tensor<ui32>, tensor<ui32>) {
      %0:2 = "interpreter.run_parallel"() {programs = [[@identify], [@identify]]}
          : () -> (tensor<ui32>, tensor<ui32>)
      return %0#0, %0#1 : tensor<ui32>, tensor<ui32>
    }"""
    assert command("run", "-", stdin=text).stdout == "ui32[] 0\nui32[] 1\n"


def test_output_that_cannot_be_written_is_an_error():
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [command_path(), "dump", "-"],
            input=NEGATE,
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert result.returncode == 1 and "No space left on device" in result.stderr
