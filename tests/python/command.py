"""Runs programs through the nybble command."""

import os
import shlex
import subprocess

import numpy as np

from nybble.paths import command_path

# `make test-arm` names another build's, under an emulator.
COMMAND = shlex.split(os.environ.get("NYBBLE_TESTED_COMMAND", "")) or [command_path()]


def command(*arguments, stdin=None, **settings):
    """Runs `nybble ARGUMENTS` with a NYBBLE_* variable for each setting."""
    variables = {f"NYBBLE_{name.upper()}": str(value) for name, value in settings.items()}
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin.encode() if isinstance(stdin, str) else stdin or b"",
        env=os.environ | variables,
        capture_output=True,
        timeout=120,
    )
    result.stdout = result.stdout.decode(errors="replace")
    result.stderr = result.stderr.decode(errors="replace")
    assert result.returncode >= 0, f"killed by signal {-result.returncode}: {result.stderr}"
    return result


def evaluate(folder, program, inputs, result_types, **settings):
    """The results of a program, text or bytecode, as arrays of the given types."""
    arguments = [folder / f"input{i}.npy" for i in range(len(inputs))]
    for path, array in zip(arguments, inputs, strict=True):
        np.save(path, array)
    outputs = [folder / f"output{i}.npy" for i in range(len(result_types))]
    for path in outputs:
        arguments += ["-o", path]
    result = command("run", "-", *arguments, stdin=program, **settings)
    assert result.returncode == 0, result.stderr
    return [np.load(path).view(type_) for path, type_ in zip(outputs, result_types, strict=True)]


def evaluate_op(folder, op, *operands):
    """The result of one op whose operands and result are vectors of the same type."""
    dtype = operands[0].dtype
    element = {
        "complex64": "complex<f32>",
        "complex128": "complex<f64>",
        "float8_e4m3fn": "f8E4M3FN",
    }.get(dtype.name, dtype.name.replace("float", "f").replace("int", "i"))
    tensor = f"tensor<{len(operands[0])}x{element}>"
    names = [f"%x{i}" for i in range(len(operands))]
    program = f"""func.func @main({", ".join(f"{name}: {tensor}" for name in names)}) -> {tensor} {{
      %y = "{op}"({", ".join(names)}) : ({", ".join([tensor] * len(names))}) -> {tensor}
      return %y : {tensor}
    }}"""
    return evaluate(folder, program, operands, [dtype])[0]
