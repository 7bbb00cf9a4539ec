"""What the package does to JAX through private names, and what is left when JAX moves one."""

import re
from pathlib import Path

import nybble

FEATURES = Path(__file__).parents[1] / "hosts" / "jax_features.py"


def test_every_feature_works(run_python):
    result = run_python(f"import runpy; runpy.run_path({str(FEATURES)!r})", NYBBLE_DEVICES=2)
    assert (result.stdout, result.stderr) == ("16 features work\n", "")


def test_a_missing_name_costs_only_its_feature(run_python):
    """JAX's own modules keep what they have imported, so only the package misses these."""
    code = f"""
        import runpy, sys, types, jax

        del jax._src.compilation_cache
        sys.modules["jax._src.compilation_cache"] = None
        jax._src.dlpack = types.ModuleType("dlpack")
        sys.argv[1:] = ["persistent_cache", "dlpack"]
        runpy.run_path({str(FEATURES)!r})
    """
    result = run_python(code, NYBBLE_DEVICES=2)
    assert result.returncode == 0, result.stderr
    module, name, others = result.stdout.splitlines()
    assert re.match("Nybble cannot have the persistent cache in JAX .*compilation_cache", module)
    assert re.match("Nybble cannot have DLPack in JAX .*_place_array", name)
    assert others == "14 features work"


def test_one_package_holds_them_all():
    sources = Path(nybble.__file__).parent.rglob("*.py")
    assert {path.parent.name for path in sources if "._src" in path.read_text()} == {"_jax_private"}


def test_a_function_exported_for_the_cpu_may_have_ordered_effects(run_python):
    result = run_python(
        """
        import dataclasses, jax, jax.extend
        from jax._src import effects
        from jax.interpreters import mlir

        @dataclasses.dataclass(frozen=True)
        class Ordered(effects.Effect):
            pass

        effects.ordered_effects.add_type(Ordered)
        effects.lowerable_effects.add_type(Ordered)
        effects.custom_derivatives_allowed_effects.add_type(Ordered)
        mark = jax.extend.core.Primitive("mark")
        mark.def_effectful_abstract_eval(lambda x: (x, {Ordered()}))
        mlir.register_lowering(mark, lambda ctx, x: ctx.set_tokens_out(ctx.tokens_in) or [x])
        print(jax.export.export(jax.jit(lambda x: -mark.bind(x)), platforms=["cpu"])(3).call(3))
        """
    )
    assert result.stdout == "-3\n", result.stderr
