"""Runs the package against a JAX that has changed, and prints what was lost, as JSON.

usage: changed_jax.py CHANGE. Each change applies to every patch at once, so that none is missed.
"""

import ast
import collections
import importlib
import inspect
import json
import runpy
import sys
import tempfile
import warnings
from inspect import Parameter
from pathlib import Path

import jax
import jax.extend

from nybble._jax_private import features, patching

FEATURES = Path(__file__).parents[1] / "hosts" / "jax_features.py"
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)

# Each takes a function's parameters. It gives the new ones, a function that makes a new call of an
# old one, and its inverse.


def new_leading_parameter(parameters):
    return (
        [Parameter("novel", Parameter.POSITIONAL_ONLY), *parameters],
        lambda args, kwargs: ((object(), *args), kwargs),
        lambda args, kwargs: (args[1:], kwargs),
    )


def new_last_parameter(parameters):
    """It is passed by position wherever all before it are."""
    count = sum(parameter.kind in POSITIONAL for parameter in parameters)
    if any(parameter.kind == Parameter.VAR_POSITIONAL for parameter in parameters):
        count = -1
    novel = Parameter("novel", Parameter.POSITIONAL_OR_KEYWORD, default=None)
    return (
        parameters if count < 0 else [*parameters[:count], novel, *parameters[count:]],
        lambda args, kwargs: ((*args, None) if len(args) == count else args, kwargs),
        lambda args, kwargs: (args if count < 0 else args[:count], kwargs),
    )


def new_keyword(parameters):
    novel = Parameter("novel", Parameter.KEYWORD_ONLY)
    return (
        sorted([*parameters, novel], key=lambda parameter: parameter.kind),
        lambda args, kwargs: (args, {**kwargs, "novel": 1}),
        lambda args, kwargs: (args, {k: v for k, v in kwargs.items() if k != "novel"}),
    )


def renamed(kinds):
    def change(parameters):
        new = {p.name: f"new_{p.name}" for p in parameters if p.kind in kinds}
        old = {after: before for before, after in new.items()}
        return (
            [p.replace(name=new.get(p.name, p.name)) for p in parameters],
            lambda args, kwargs: (args, {new.get(k, k): v for k, v in kwargs.items()}),
            lambda args, kwargs: (args, {old.get(k, k): v for k, v in kwargs.items()}),
        )

    return change


def keywords_for_positions(parameters):
    names = [p.name for p in parameters if p.kind == Parameter.POSITIONAL_OR_KEYWORD]
    if any(p.kind in (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL) for p in parameters):
        return parameters, lambda *call: call, lambda *call: call
    return (
        parameters,
        lambda args, kwargs: ((), {**dict(zip(names, args, strict=False)), **kwargs}),
        lambda *call: call,
    )


def hidden_parameters(_parameters):
    """As behind a decorator that does not copy the signature."""
    return parameters_of(lambda *args, **kwargs: None), lambda *call: call, lambda *call: call


class Moved:
    """Has none of the attributes of its value."""

    def __init__(self, value):
        self.moved_here = value


def moved_attributes(parameters):
    def is_jax_object(value):
        is_key = isinstance(value, jax.extend.core.Primitive)
        return type(value).__module__.startswith(("jax.", "jaxlib.")) and not is_key

    def convert(function):
        return lambda args, kwargs: (
            tuple(map(function, args)),
            {name: function(value) for name, value in kwargs.items()},
        )

    return (
        parameters,
        convert(lambda value: Moved(value) if is_jax_object(value) else value),
        convert(lambda value: value.moved_here if isinstance(value, Moved) else value),
    )


SIGNATURE_CHANGES = {
    "new_leading_parameter": new_leading_parameter,
    "new_last_parameter": new_last_parameter,
    "new_keyword": new_keyword,
    "renamed_positions": renamed(POSITIONAL),
    "renamed_keywords": renamed([Parameter.KEYWORD_ONLY]),
    "keywords_for_positions": keywords_for_positions,
    "hidden_parameters": hidden_parameters,
    "moved_attributes": moved_attributes,
}


def parameters_of(function):
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        return parameters_of(lambda *args, **kwargs: None)


def change_signatures(change):
    """A patch sees a changed function and changed calls, while JAX goes on as it was."""
    patched = patching.Feature.patched

    def between_adapters(feature, original, patch):
        parameters, to_new, to_old = change(parameters_of(original))

        def changed(*args, **kwargs):
            changed.__signature__.bind(*args, **kwargs)
            args, kwargs = to_old(args, kwargs)
            return original(*args, **kwargs)

        changed.__signature__ = inspect.Signature(parameters)
        wrapper = patched(feature, changed, patch)

        def caller(*args, **kwargs):
            args, kwargs = to_new(args, kwargs)
            return wrapper(*args, **kwargs)

        return caller

    patching.Feature.patched = between_adapters


def break_patches():
    patched = patching.Feature.patched
    patching.Feature.patched = lambda feature, original, _: patched(
        feature, original, lambda _: 1 / 0
    )


def run_checks():
    failed = []
    with tempfile.TemporaryDirectory() as cache, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        jax.config.update("jax_compilation_cache_dir", cache)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        for name, check in runpy.run_path(str(FEATURES))["CHECKS"].items():
            try:
                check()
            except Exception:
                failed.append(name)
        total = jax.jit(lambda x: jax.lax.cond(x[0] > 0, jax.numpy.sum, jax.numpy.max, x))
        assert total(jax.numpy.arange(1, 5)) == 10
    messages = [str(warning.message) for warning in caught]
    prefix = "Nybble cannot have "
    lost = [m.removeprefix(prefix).partition(" in JAX ")[0] for m in messages if prefix in m]
    return {"failed": failed, "lost": lost}


def private_names():
    """Each attribute of a private module that the package reads."""
    names = set()
    for path in Path(patching.__file__).parent.glob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        modules = {
            alias.name: getattr(__import__(node.module, fromlist=[alias.name]), alias.name)
            for node in nodes
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jax._src")
            for alias in node.names
        }
        words = {node.value for node in nodes if isinstance(node, ast.Constant)}
        words |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        names |= {(m, word) for m in modules.values() for word in words if word in vars(m)}
    return names


def move_names():
    """Enables the features without each name in turn. Those that fail must leave no trace."""
    names = private_names()
    mlir = importlib.import_module("jax._src.interpreters.mlir")
    bridge = importlib.import_module("jax._src.xla_bridge")
    bridge.register_backend_factory("nybble", lambda: None)
    rules, uncached = mlir._platform_specific_lowerings, mlir._uncacheable_primitives
    owners = {module for module, _ in names} | {jax.interpreters.mlir, jax.stages.Compiled}
    owners.add(type(jax.numpy.ones(1)))

    def state():
        attributes = {(o, k): id(v) for o in owners for k, v in vars(o).items() if callable(v)}
        return attributes, dict(rules["nybble"]), set(uncached)

    lost = collections.defaultdict(list)
    for module, name in names:
        value = vars(module).pop(name)
        for row in features._GRANTED_TO_CPU + features._FOR_ANY_NAME:
            before, faults = state(), []
            feature = patching.Feature("nybble", faults.append)
            feature.enable(row.make_changes)
            if faults:
                lost[row.name].append(name)
            else:
                feature.enable(lambda _: 1 / 0)  # As if its last step had failed.
            assert len(faults) == 1 and state() == before, (name, row.name)
        setattr(module, name, value)
    return lost


if __name__ == "__main__":
    if sys.argv[1] == "moved_names":
        print(json.dumps(move_names()))
        sys.exit()
    if sys.argv[1] == "broken_patches":
        break_patches()
    else:
        change_signatures(SIGNATURE_CHANGES[sys.argv[1]])
    print(json.dumps(run_checks()))
