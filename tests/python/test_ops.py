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
OLD_TARGETS = ["0.9.0", "0.10.0", "0.12.0", "0.14.0", "1.0.0"]


def bytecode(module, version):
    file = io.BytesIO()
    module.operation.write_bytecode(file, desired_version=version)
    return file.getvalue()


def forms_of(text, turn):
    """The newest formats, and the older ones in turn."""
    yield "as written", text
    yield "dumped", command("dump", "--all-elements", "-", stdin=text).stdout
    for target in [OLD_TARGETS[turn % len(OLD_TARGETS)], stablehlo.get_current_version()]:
        try:
            yield target, stablehlo.serialize_portable_artifact_str(text, target)
        except ValueError:
            assert target in OLD_TARGETS or "chlo." in text
    if "!quant." in text:
        return  # JAX has no context that knows these types.
    module = ir.Module.parse(text, CONTEXT)
    yield "pretty", module.operation.get_asm(enable_debug_info=True)
    yield "generic", module.operation.get_asm(print_generic_op_form=True)
    for version in [turn % 6, 6]:
        yield f"bytecode {version}", bytecode(module, version)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_op(case, tmp_path):
    for form, program in forms_of(case.text(), turn=list(map(id, CASES)).index(id(case))):
        results = evaluate(tmp_path, program, case.inputs, [x.dtype for x in case.expected])
        for result, expected in zip(results, case.expected, strict=True):
            assert result.shape == expected.shape, form
            if expected.dtype in (np.float32, np.complex64):
                np.testing.assert_allclose(result, expected, rtol=2e-6, err_msg=form)
            else:
                assert result.tolist() == expected.tolist(), form
