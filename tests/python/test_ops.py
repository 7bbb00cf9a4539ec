"""Each op, in each form that MLIR can write it in."""

import io

import numpy as np
import pytest
from command import command, evaluate
from jax._src.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from op_cases import CASES

CONTEXT = mlir.make_ir_context()
# One for each version of the bytecode format that portable artifacts have used.
TARGETS = ["0.9.0", "0.10.0", "0.12.0", "0.14.0", "1.0.0", stablehlo.get_current_version()]


def bytecode(module, version):
    file = io.BytesIO()
    module.operation.write_bytecode(file, desired_version=version)
    return file.getvalue()


def forms_of(text):
    yield "as written", text
    with CONTEXT:
        module = ir.Module.parse(text)
        yield "pretty", module.operation.get_asm(enable_debug_info=True)
        yield "generic", module.operation.get_asm(print_generic_op_form=True)
        for version in range(7):
            yield f"bytecode {version}", bytecode(module, version)
        for target in TARGETS:
            try:
                yield target, stablehlo.serialize_portable_artifact(ir.Module.parse(text), target)
            except ValueError:
                continue  # The op is newer than the target, or is CHLO's.
    yield "dumped", command("dump", "--all-elements", "-", stdin=text).stdout


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_op(case, tmp_path):
    for form, program in forms_of(case.text()):
        results = evaluate(tmp_path, program, case.inputs, [x.dtype for x in case.expected])
        for result, expected in zip(results, case.expected, strict=True):
            assert result.shape == expected.shape, form
            if expected.dtype in (np.float32, np.complex64):
                np.testing.assert_allclose(result, expected, rtol=2e-6, err_msg=form)
            else:
                assert result.tolist() == expected.tolist(), form
