"""What could take the host down: wild indices, huge programs, short memory, a sudden exit."""

import signal
import subprocess

import jax
import ml_dtypes
import numpy as np
import pytest
from command import evaluate
from jax import lax

from nybble.paths import command_path


def test_a_guard_page_stops_a_read_past_the_end(run_python):
    result = run_python(
        """
        import ctypes, jax.numpy as jnp
        x = jnp.arange(3)
        print(ctypes.c_int32.from_address(x.unsafe_buffer_pointer() + 8).value, flush=True)
        ctypes.c_int32.from_address(x.unsafe_buffer_pointer() + 12).value
        """,
        NYBBLE_GUARD_PAGES="after",
    )
    assert (result.stdout, result.returncode) == ("2\n", -signal.SIGSEGV)


def index_wildly(x, indices, row):
    rows = lax.GatherDimensionNumbers((1,), (0,), (0,))
    same_rows = lax.ScatterDimensionNumbers((1,), (0,), (0,))
    updates = lax.broadcast(row, indices.shape)
    start = {"axis": 0, "allow_negative_indices": False}

    def step(carried, i):
        taken = lax.dynamic_slice_in_dim(x, i, 2, **start)
        return lax.dynamic_update_slice_in_dim(carried, row[None], i, **start), taken

    return (
        lax.gather(x, indices[:, None], rows, (1, row.size), mode="promise_in_bounds"),
        lax.scatter(x, indices[:, None], updates, same_rows, mode="promise_in_bounds"),
        *lax.scan(step, x, indices),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, ml_dtypes.int4])
@pytest.mark.parametrize("index_type", [np.int8, np.int32, np.uint32, np.int64, np.uint64])
def test_indices_out_of_range_stay_within_the_array(index_type, dtype, tmp_path, x64):
    limits = np.iinfo(index_type)
    wild = [limits.min, limits.max, limits.max // 2 + 1, limits.max // 13 + 1, -1, 7, 8, 2]
    wanted = [i for i in wild * 3 if i >= limits.min]
    x = (np.arange(7 * 13).reshape(7, 13) % 7).astype(dtype)
    row = np.full(13, 7, dtype)
    inputs = [x, np.array(wanted, index_type), row]

    scattered, updated = x.copy(), x.copy()
    scattered[[i for i in wanted if 0 <= i < 7]] = row
    clamped = [min(max(i, 0), 6) for i in wanted]
    updated[clamped] = row
    expected = [x[clamped], scattered, updated, np.stack([x[min(i, 5) :][:2] for i in clamped])]

    text = jax.jit(index_wildly).lower(*inputs).as_text()
    for tier in ["interpreter", "native"]:
        for side in ["before", "after"]:
            results = evaluate(tmp_path, text, inputs, [dtype] * 4, tier=tier, guard_pages=side)
            assert [r.tolist() for r in results] == [e.tolist() for e in expected], (tier, side)


def run_within(program, limit, most, *words):
    line = ["prlimit", f"--{limit}={most}", command_path(), *words, "-"]
    return subprocess.run(line, input=program, text=True, capture_output=True)


def function(body, name="main", arguments="", result="tensor<i32>"):
    return f"func.func @{name}({arguments}) -> {result} {{\n{body}\nreturn %r : {result}\n}}\n"


PAIR = "tensor<i32>, tensor<i32>"
ONE = "%one = stablehlo.constant dense<1> : tensor<i32>\n"


def chain(length):
    """Counts to `length`, with ops that cannot be folded away."""
    steps = [f"%v{i + 1} = stablehlo.add %v{i}, %one : tensor<i32>" for i in range(length)]
    return function(
        ONE
        + "%many = stablehlo.iota dim = 0 : tensor<5000xi32>\n"
        + "%v0 = stablehlo.reduce(%many init: %one) applies stablehlo.and across dimensions = [0]"
        + " : (tensor<5000xi32>, tensor<i32>) -> tensor<i32>\n"
        + "\n".join(steps).replace(f"%v{length} =", "%r =")
    )


def nested_loops(depth):
    """Each runs once, and the innermost adds one."""
    body = f"%s{depth} = stablehlo.add %x{depth}, %one : tensor<i32>"
    for level in reversed(range(depth)):
        x = f"%x{level + 1}"
        body = f"""%s{level} = stablehlo.while({x} = %x{level}) : tensor<i32> cond {{
            %go = stablehlo.compare LE, {x}, %one : ({PAIR}) -> tensor<i1>
            stablehlo.return %go : tensor<i1>
        }} do {{
            {body}
            stablehlo.return %s{level + 1} : tensor<i32>
        }}"""
    return function(ONE + body.replace("%x0)", "%one)").replace("%s0 =", "%r ="))


def loops_in_conditions(depth):
    inner = f"%s{depth} = stablehlo.negate %one : tensor<i32>"
    for level in reversed(range(depth)):
        x = f"%x{level}"
        inner = f"""%s{level} = stablehlo.while({x} = %one) : tensor<i32> cond {{
            {inner}
            %go{level} = stablehlo.compare LT, %s{level + 1}, {x} : ({PAIR}) -> tensor<i1>
            stablehlo.return %go{level} : tensor<i1>
        }} do {{
            stablehlo.return {x} : tensor<i32>
        }}"""
    return function(ONE + inner.replace("%s0 =", "%r ="))


def nested_calls(depth, times=1):
    def call(i):
        return f"%r = call @f{i}() : () -> tensor<i32>" + (
            f"\ncall @f{i}() : () -> tensor<i32>" * (times - 1)
        )

    callees = [function(call(i + 1), f"f{i}") for i in range(depth)]
    return function(call(0)) + "".join(callees) + function(ONE.replace("%one", "%r"), f"f{depth}")


# Erlang's schedulers have stacks of this size.
@pytest.mark.parametrize(
    ("program", "expected"),
    [(chain(100_000), 100_000), (nested_loops(98), 2), (nested_calls(240), 1)],
    ids=["many ops", "deep regions", "deep calls"],
)
def test_programs_near_the_limits_run_on_a_small_stack(program, expected):
    result = run_within(program, "stack", 320 << 10, "run")
    assert (result.stderr, result.stdout) == ("", f"i32[] {expected}\n")


def splat(dims):
    return function(
        f"%r = stablehlo.constant dense<1> : tensor<{dims}i32>", result=f"tensor<{dims}i32>"
    )


def doubling_types(depth, form):
    aliases = [f"!t{i + 1} = {form.format(f'tuple<!t{i}, !t{i}>')}\n" for i in range(depth)]
    return (
        "!t0 = tensor<i32>\n"
        + "".join(aliases)
        + function(ONE.replace("%one", "%r"), arguments=f"%x: !t{depth}")
    )


def doubling_attributes(depth):
    aliases = [f"#a{i + 1} = [#a{i}, #a{i}]\n" for i in range(depth)]
    iota = f'%r = "stablehlo.iota"() {{iota_dimension = #a{depth}}} : () -> tensor<1xi32>'
    return f'#a0 = "{"x" * 9999}"\n' + "".join(aliases) + function(iota, result="tensor<1xi32>")


def copies_of_a_large_tuple(depth, copies):
    lines = ["!t0 = tensor<i32>"] + [f"!t{i + 1} = tuple<!t{i}, !t{i}>" for i in range(depth)]
    body = [ONE.replace("%one", "%t0"), ONE.replace("%one", "%r")]
    for level, copy in [(i, "") for i in range(depth)] + [
        (depth - 1, f"_{i}") for i in range(copies)
    ]:
        types = f"(!t{level}, !t{level}) -> !t{level + 1}"
        body.append(f'%t{level + 1}{copy} = "stablehlo.tuple"(%t{level}, %t{level}) : {types}')
    return "\n".join([*lines, function("\n".join(body))])


PAST_A_LIMIT = {
    "rank 65 is past the limit of 64": splat("1x" * 65),
    "past the limit of 2^52 elements": splat("4294967296x" * 2),
    "regions nest more than 100 deep": nested_loops(101),
    "nest more than 250 deep": nested_calls(300),
    "more than 10000000 ops": nested_calls(60, times=2),
    "once its calls are inlined": loops_in_conditions(40),
    "more than 2^62 bytes": function(
        ONE.replace("%one", "%r"),
        arguments=", ".join(f"%x{i}: tensor<{2**52}xcomplex<f64>>" for i in range(200)),
    ),
    "has more than 4194304 parts": doubling_types(60, "{}"),
    "expected an integer, but found <2097151 parts>": doubling_attributes(20),
    "has more than 10000000 ops": copies_of_a_large_tuple(20, 1000),
    "the type complex<": doubling_types(60, "complex<{}>"),
    "the type tensor<2x": doubling_types(15, "tensor<2x{}>").replace("i32", "f80" * 9999, 1),
}


@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_refusal_takes_little_memory(message):
    result = run_within(PAST_A_LIMIT[message], "data", 32 << 20, "dump", "--optimized")
    assert result.returncode == 1 and message in result.stderr


def test_an_array_that_memory_cannot_hold():
    result = run_within(splat("1000000000000x"), "data", 32 << 20, "run")
    assert result.returncode == 1 and "cannot allocate 4000000000000 bytes" in result.stderr


def test_a_concatenation_of_thousands_of_arrays():
    parts = [np.full((2, i % 3), i, np.int32) for i in range(1100)]
    np.testing.assert_array_equal(lax.concatenate(parts, 1), np.concatenate(parts, 1))


def test_a_call_that_memory_cannot_hold_keeps_its_donated_argument(run_python):
    result = run_python(
        """
        import resource, jax, jax.numpy as jnp

        def add_median(x, count):
            return x + jnp.sort(jnp.arange(count, dtype="float32") + x[0])[count // 2]

        step = jax.jit(add_median, static_argnums=1, donate_argnums=0)
        x = step(jnp.zeros(3), 10).block_until_ready()
        with open("/proc/self/statm") as sizes:
            in_use = int(sizes.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30, -1))
        try:
            step(x, 2**29).block_until_ready()
        except jax.errors.JaxRuntimeError as error:
            print(str(error).split(":")[0])
        print(step(x, 10))
        """
    )
    assert result.stdout == "RESOURCE_EXHAUSTED\n[15. 15. 15.]\n", result.stderr


def test_the_process_exits_cleanly_with_work_in_flight(run_python):
    result = run_python(
        """
        import jax, jax.numpy as jnp
        power = jax.jit(lambda x: jax.lax.fori_loop(0, 20, lambda _, y: jnp.tanh(y @ x), x))
        x = power(jnp.eye(400)).block_until_ready()
        for _ in range(5):
            x = power(x)
        raise SystemExit(7)
        """
    )
    assert (result.returncode, result.stderr) == (7, "")


def test_a_forked_child_computes_and_is_told_what_jax_cannot_do(run_python):
    result = run_python(
        """
        import os, signal, jax
        x = jax.numpy.ones((500, 500))
        square = jax.jit(lambda x: (x @ x)[3, 4])
        square(x).block_until_ready()
        if os.fork() == 0:
            signal.alarm(60)
            print(square(x), flush=True)
            try:
                x + 1
            except RuntimeError as error:
                print(str(error).split(",")[0], flush=True)
            os._exit(0)
        os.wait()
        """
    )
    assert result.stdout == "500.0\nJAX cannot compile in a forked process\n", result.stderr


def test_a_temporary_array_does_not_write_the_memory_that_it_borrows(run_python):
    result = run_python(
        """
        import jax, jax.numpy as jnp, numpy as np
        raw = np.zeros(65536 + 16, np.float32)
        lent = raw[-raw.ctypes.data % 64 // 4 :][:65536]
        count = lambda x: jax.lax.fori_loop(0, 3000, lambda _, x: jnp.sqrt(x * x) + 1, x)
        for f in [jax.jit(count), jax.jit(count, donate_argnums=0)]:
            print([float(f(jnp.from_dlpack(lent))[9]) for _ in range(3)], lent.any())
        """,
        NYBBLE_PLATFORM="cpu",
        JAX_PLATFORMS="cpu",
    )
    assert result.stdout == "[3000.0, 3000.0, 3000.0] False\n" * 2, result.stderr


@pytest.mark.parametrize(
    "negate",
    [
        lambda row: lax.fori_loop(0, 9, lambda _, row: -row, row),
        lambda row: -lax.cond(row[0] < 0, lambda row: row + 1, lambda row: row, row),
        lambda row: lax.cond(row[0] < 0, lambda row: row, lambda row: -row, row),
    ],
)
def test_a_small_result_does_not_hold_the_array_that_it_was_cut_from(negate):
    x = jax.device_put(np.arange(2000, dtype=np.float32))
    f = jax.jit(lambda x: negate(lax.optimization_barrier(x[:, None] * x)[3]))
    before = x.device.memory_stats()["bytes_in_use"]
    row = f(x).block_until_ready()
    assert x.device.memory_stats()["bytes_in_use"] - before < 2 * row.nbytes
    np.testing.assert_array_equal(row, -3 * np.arange(2000))


def test_idle_memory_goes_back_with_no_further_call_also_in_a_forked_child(run_python):
    result = run_python(
        """
        import os, pathlib, signal, time, jax, jax.numpy as jnp

        def is_sweeping():
            names = pathlib.Path("/proc/self/task").glob("*/comm")
            return any(name.read_text() == "nybble-sweeper\\n" for name in names)

        def resident_mib():
            pages = int(pathlib.Path("/proc/self/statm").read_text().split()[1])
            return pages * os.sysconf("SC_PAGESIZE") >> 20

        fill = jax.jit(lambda x: jnp.full(2**26, x)).lower(1.0).compile()
        small = jax.jit(lambda x: jnp.full(2**18, x)).lower(1.0).compile()
        print(is_sweeping(), flush=True)
        fill(1.0).block_until_ready()
        child = os.fork()
        signal.alarm(120)
        fill(1.0).block_until_ready()
        kept = small(2.0).block_until_ready()
        full = resident_mib()
        while resident_mib() > full - 200:
            time.sleep(0.1)
        if child == 0:
            os._exit(0)
        print(os.wait()[1], kept.min())
        """
    )
    assert result.stdout == "False\n0 2.0\n", result.stderr


@pytest.mark.parametrize("tier", ["auto", "native"])
def test_kernels_are_interpreted_where_memory_may_not_become_executable(run_python, tier):
    result = run_python(
        """
        import ctypes, jax, numpy as np
        SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
        jax.devices()
        if ctypes.CDLL(None).prctl(SET_MDWE, *map(ctypes.c_ulong, [REFUSE_EXEC_GAIN, 0, 0, 0])):
            raise SystemExit(77)
        x = np.arange(100_000, dtype=np.int32)
        square = jax.jit(lambda x: x * x + 3)
        count = jax.jit(lambda n: jax.lax.while_loop(lambda i: i < n, lambda i: i + 3, 0))
        print(all((square(x) == x * x + 3).all() for _ in range(9)), count(300_001))
        """,
        NYBBLE_TIER=tier,
    )
    if result.returncode == 77:
        pytest.skip("Linux has PR_SET_MDWE from 6.3")
    assert result.stdout == "True 300003\n", result.stderr
    assert result.stderr.count("may not make memory executable") == 1
