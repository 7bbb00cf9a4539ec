"""The mechanism behind every patch of JAX: whose error is whose, and what runs how often."""

import functools
import traceback
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from nybble._jax_private.patching import Feature, Overlay


@pytest.fixture
def faults():
    return []


@pytest.fixture
def feature(faults):
    return Feature("nybble", faults.append)


@pytest.fixture
def module():
    def divide(a, b=2):
        module.calls.append((a, b))
        return a / b

    module = types.SimpleNamespace(divide=divide, calls=[])
    return module


def test_a_patch_changes_an_argument_however_it_is_passed(feature, faults, module):
    feature.wrap(module, "divide")(lambda call, a, b: call.proceed(b=2 * b))
    assert [module.divide(8, 1), module.divide(b=1, a=8), module.divide(8)] == [4, 4, 2]
    assert faults == []


def test_a_fault_before_the_work_is_reported_once(feature, faults, module):
    original = module.divide
    feature.wrap(module, "divide")(lambda call, a: a.moved)
    imported_earlier = module.divide
    assert [imported_earlier(8), imported_earlier(6)] == [4, 3]
    assert module.calls == [(8, 2), (6, 2)]
    assert [type(fault) for fault in faults] == [AttributeError]
    assert module.divide is original


def test_a_fault_after_the_work_does_not_repeat_it(feature, faults, module):
    feature.wrap(module, "divide")(lambda call: call.proceed().moved)
    assert module.divide(8) == 4
    assert (module.calls, len(faults)) == ([(8, 2)], 1)


def test_an_attempt_that_fails_falls_back(feature, faults, module):
    feature.wrap(module, "divide")(lambda call, a: call.attempt(a="a stand-in"))
    assert (module.divide(8), len(faults)) == (4, 1)


def test_a_helper_with_another_signature_is_a_fault(feature, faults, module):
    feature.wrap(module, "divide")(lambda call, a: call.run(lambda a, novel: None, a))
    assert (module.divide(8), len(faults)) == (4, 1)


@pytest.mark.parametrize("way", ["proceed", "attempt"])
def test_a_real_error_costs_nothing(feature, faults, module, way):
    feature.wrap(module, "divide")(lambda call, a, b: getattr(call, way)())
    with pytest.raises(TypeError, match="unsupported operand") as caught:
        module.divide(None)
    assert (faults, caught.value.__context__) == ([], None)
    assert way == "attempt" or len(module.calls) == 1
    assert traceback.extract_tb(caught.tb)[-1].name == "divide"
    with pytest.raises(TypeError, match=r"divide\(\) missing 1 required"):
        module.divide()
    assert faults == []


def test_a_feature_that_fails_half_way_takes_everything_back(feature, faults, module):
    table, names, original = {"old": 1}, ["cpu"], module.divide

    def make_changes(feature):
        feature.wrap(module, "divide")(lambda call: 0)
        feature.put(table, "old", 2)
        feature.put(table, "new", 3)
        feature.add(names, "cpu")
        feature.add(names, "nybble")
        feature.wrap(module, "moved")(lambda call: 0)

    feature.enable(make_changes)
    assert (table, names, module.divide, len(faults)) == ({"old": 1}, ["cpu"], original, 1)


def test_a_loss_keeps_what_others_have_put_on_top(feature, module):
    feature.wrap(module, "divide")(lambda call, a: a.moved)
    theirs = module.divide = functools.partial(module.divide, b=4)
    assert (module.divide(8), module.divide) == (2, theirs)


def test_a_cached_function_keeps_its_methods(feature):
    cached = functools.cache(abs)
    patched = feature.patched(cached, lambda call: call.proceed())
    assert (patched(-1), patched.cache_info().misses) == (1, 1)


def test_an_overlay_passes_for_its_original(module):
    overlay = Overlay(module, calls="hidden")
    overlay.novel = 1
    assert (overlay.calls, overlay.divide, module.novel) == ("hidden", module.divide, 1)
    assert isinstance(overlay, types.SimpleNamespace)


@pytest.mark.filterwarnings("error")
def test_mistakes_that_pass_through_real_patches_cost_nothing(capsys):
    mesh = jax.sharding.Mesh(jax.devices()[:2], ("a",))
    x = jax.device_put(np.ones(4, np.float32), jax.NamedSharding(mesh, jax.P("a")))
    seen = []

    def fail(sharding):
        seen.append(sharding)
        raise AttributeError("the user's own")

    with pytest.raises(jax.errors.JaxRuntimeError, match="AttributeError: the user's own"):
        jax.jit(lambda x: jax.debug.inspect_array_sharding(x, callback=fail))(x)
    assert len(seen) == 1

    deleted = jnp.arange(3.0)
    deleted.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        deleted.__dlpack__()
    with pytest.raises(TypeError, match="novel"):
        jnp.arange(3.0).__dlpack__(novel=1)
    with pytest.raises(TypeError, match="novel"):
        jax.jit(jnp.sin).lower(1.0).compile().as_text(novel=1)
    with pytest.raises(Exception, match="No FFI handler registered for absent"):
        jax.jit(jax.ffi.ffi_call("absent", deleted)).lower().cost_analysis()

    assert "Nybble cannot" not in capsys.readouterr().err
    assert np.from_dlpack(jnp.arange(2.0)).tolist() == [0, 1]
