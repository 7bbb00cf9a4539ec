"""What the package does to JAX through private names, and what is left when JAX moves one."""

import json
import re
from pathlib import Path

import pytest

import nybble
from nybble._jax_private import features

FEATURES = Path(__file__).parents[1] / "hosts" / "jax_features.py"
CHANGED_JAX = Path(__file__).with_name("changed_jax.py")

# The features that each check of jax_features.py rests on.
CALLBACKS = {"Python callbacks", "the CPU's lowering rules"}
NEEDS = {
    "builtin_cpu": {'jax.devices("cpu") beside it'},
    "persistent_cache": {"the persistent cache"},
    "lapack": {"FFI calls and LAPACK", "the CPU's lowering rules"},
    "cpu_branches": {"the CPU's branches"},
    "gpu_collectives": {"pbroadcast, psend and precv"},
    "broadcast_from_a_traced_source": {"pbroadcast, psend and precv"},
    "cpu_exports": {"functions exported for the CPU"},
    "callbacks": CALLBACKS,
    "jax_within_callbacks": {"the JAX code of callbacks", *CALLBACKS},
    "buffer_callbacks": {"buffer_callback", *CALLBACKS},
    "custom_partitioning": {"custom_partitioning"},
    "inspect_array_sharding": {"inspect_array_sharding"},
    "dlpack": {"DLPack"},
    "asarray_without_copy": {"asarray(copy=False)"},
    "negative_polygamma": {"polygamma and zeta at negative arguments"},
    "signed_int1": {"arithmetic on int1"},
    "compiled_text": {"compiled.as_text()"},
    "lowered_costs": {"lowered.cost_analysis()"},
}


@pytest.fixture
def with_change(run_python):
    def run(change, **variables):
        code = f"""
            import runpy, sys
            sys.argv[1:] = [{change!r}]
            runpy.run_path({str(CHANGED_JAX)!r}, run_name="__main__")
        """
        result = run_python(code, NYBBLE_DEVICES=2, **variables)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run


def test_every_feature_works(run_python):
    result = run_python(
        f"import runpy; runpy.run_path({str(FEATURES)!r}, run_name='__main__')", NYBBLE_DEVICES=2
    )
    assert re.fullmatch("1[89] features work\n", result.stdout), result.stderr
    assert result.stderr == ""


def test_a_missing_name_costs_only_its_feature(run_python):
    """JAX's own modules keep what they have imported, so only the package misses these."""
    code = f"""
        import runpy, sys, types, jax

        del jax._src.compilation_cache
        sys.modules["jax._src.compilation_cache"] = None
        jax._src.dlpack = types.ModuleType("dlpack")
        sys.argv[1:] = ["persistent_cache", "dlpack"]
        runpy.run_path({str(FEATURES)!r}, run_name="__main__")
    """
    result = run_python(code, NYBBLE_DEVICES=2)
    assert result.returncode == 0, result.stderr
    module, name, others = result.stdout.splitlines()
    assert re.match("Nybble cannot have the persistent cache in JAX .*compilation_cache", module)
    assert re.match("Nybble cannot have DLPack in JAX .*_place_array", name)
    assert re.fullmatch("1[67] features work", others)


@pytest.mark.parametrize(
    "change", ["new_last_parameter", "keywords_for_positions", "hidden_parameters"]
)
def test_a_harmless_change_of_signatures_costs_nothing(with_change, change):
    assert with_change(change) == {"failed": [], "lost": []}


@pytest.mark.parametrize(
    ("change", "one_that_is_lost"),
    [
        ("new_leading_parameter", "lowered.cost_analysis()"),
        ("new_keyword", "DLPack"),
        ("renamed_positions", "the JAX code of callbacks"),
        ("renamed_keywords", "custom_partitioning"),
        ("moved_attributes", "the persistent cache"),
        ("broken_patches", "an error after fork()"),
    ],
)
def test_a_change_costs_only_the_features_that_warn(with_change, change, one_that_is_lost):
    outcome = with_change(change)
    lost = set(outcome["lost"])
    assert one_that_is_lost in lost
    assert len(outcome["lost"]) == len(lost)
    assert [check for check in outcome["failed"] if not NEEDS[check] & lost] == []


def test_a_feature_that_misses_any_name_leaves_no_trace(with_change):
    missed = with_change("moved_names", JAX_PLATFORMS="cpu")
    every = {row.name for row in features._GRANTED_TO_CPU + features._FOR_ANY_NAME}
    assert set(missed) == every - {"compiled.as_text()"}  # That one patches a public name.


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
