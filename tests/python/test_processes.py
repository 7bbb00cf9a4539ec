"""Several processes, under jax.distributed.

For a long run, set NYBBLE_TEST_SEEDS to a range such as 0:2000.
"""

import os

import pytest
from processes import run_job

SEEDS = range(*map(int, os.environ.get("NYBBLE_TEST_SEEDS", "0:24").split(":")))
COLLECTIVES = [("float32", 20001), ("int4", 3), ("float4_e2m1fn", 3)]

# What the second of four processes receives. A weight has 256 KiB.
WEIGHT = 256 << 10
TRAFFIC = {
    # Eight gradients, each reduced in quarters and then gathered.
    "data": 8 * 2 * WEIGHT * 3 // 4,
    # One sum of activations for each layer and direction, but none for the input's gradient.
    "tensor": 7 * 3 * 64 * 128 * 4,
    # Each weight is gathered in both directions, and its gradient scattered. The input needs no
    # gradient, and the last weight is still there from the forward pass.
    "full": (8 + 6 + 8) * WEIGHT * 3 // 4,
    "shared input": 3 * 8 * 16 * 4,
    "stencil": 2 * 2 * 98 * 4,
    "convolution": 2 * 2 * 10 * 4,
    "embedding": 3 * 5 * 16 * 4,
    "argmax": 3 * 3 * (4 + 4),
    "packed": 16 * 64 // 2,
    "quantised": 192 * (64 // 2 + 2 * 4),
    "pooling": 0,
    "top_k": 0,
    "batches": 0,
}


@pytest.fixture(scope="module")
def two_by_two():
    calls = [
        ["topology"],
        *(["collectives", *case] for case in COLLECTIVES),
        ["pmap_and_utilities"],
        ["put_on_other_process", "int4"],
        ["callbacks"],
        ["partitioned_by_hand"],
        *(["check_seed", seed] for seed in SEEDS[::2]),
    ]
    return run_job("process_cases", calls, [2, 2])


@pytest.fixture(scope="module")
def four():
    calls = [
        ["bits_of_sums"],
        *(["traffic", name] for name in [*TRAFFIC, "no rule"]),
        *(["check_seed", seed] for seed in SEEDS[1::2]),
    ]
    return run_job("process_cases", calls, [1, 1, 1, 1], UCX_TLS="tcp")


@pytest.fixture(scope="module")
def faulty():
    names = ["different_ops", "different_constants", "failing_callback", "sum_of_ones"]
    names += ["killed_between_sums", "sum_with_the_dead", "leave"]
    return run_job("process_faults", [[name] for name in names], [1, 1], NYBBLE_PEER_TIMEOUT=10)


def test_every_process_sees_every_device(two_by_two):
    devices = [[0, 0], [1, 0], [2, 1], [3, 1]]
    assert two_by_two.results("topology") == [[devices, [0, 1]], [devices, [2, 3]]]


@pytest.mark.parametrize("case", COLLECTIVES)
def test_collectives(two_by_two, case):
    assert two_by_two.results("collectives", *case) == [6, 6]


def test_every_member_gets_the_same_bits(four):
    first, *others = four.results("bits_of_sums")
    assert others == [first] * 3


def test_pmap_and_multihost_utils(two_by_two):
    assert two_by_two.results("pmap_and_utilities") == [[[6, 6], [10, 11], 7]] * 2


def test_device_put_reaches_another_process(two_by_two):
    assert two_by_two.results("put_on_other_process", "int4") == [0, 2]


def test_a_callback_runs_once_on_the_whole_array(two_by_two):
    assert two_by_two.results("callbacks") == [[list(range(8))], []]


def test_custom_partitioning_and_inspection_hear_the_propagated_shardings(two_by_two):
    offered = [[None, "x"], ["x", None], [None, None]]
    assert two_by_two.results("partitioned_by_hand") == [[offered, [["x"]]]] * 2


@pytest.mark.parametrize("name", TRAFFIC)
def test_only_what_must_move_does(four, name):
    second = four.results("traffic", name)[1]
    assert (second["bytes"], second["gathered"]) == (TRAFFIC[name], [])


def test_an_op_without_a_rule_is_gathered_and_explained(four):
    (line,) = four.results("traffic", "no rule")[0]["gathered"]
    assert line.startswith("nybble: fft") and "[64] is gathered" in line


@pytest.mark.parametrize("name", ["data", "full"])
def test_products_run_between_a_send_and_its_receive(four, name):
    order = four.results("traffic", name)[0]["order"]
    sends = [i for i, step in enumerate(order) if step == "send"]
    receives = [i for i, step in enumerate(order) if step == "receive"]
    overlapped = sum("matmul" in order[i:j] for i, j in zip(sends, receives, strict=True))
    assert overlapped > len(sends) / 2


@pytest.mark.parametrize("seed", SEEDS)
def test_random_shardings_change_no_result(two_by_two, four, seed):
    job = two_by_two if seed in SEEDS[::2] else four
    assert len(set(job.results("check_seed", seed))) == 1


@pytest.mark.parametrize("name", ["different_ops", "different_constants"])
def test_different_programs_fail_everywhere(faulty, name):
    for error in faulty.results(name):
        assert "processes 0 and 1 run different programs" in error


def test_a_failure_reaches_the_others_and_the_job_goes_on(faulty):
    here, there = faulty.results("failing_callback")
    assert "no luck" in here and "no luck" in there and "process 0" in there
    assert faulty.results("sum_of_ones") == [8, 8]


@pytest.mark.parametrize("name", ["killed_between_sums", "sum_with_the_dead"])
def test_a_killed_process_is_named(faulty, name):
    assert "process 1" in faulty.outcome(0, [name])["result"]


def test_one_process_loads_no_engine(run_python):
    code = """
        import jax, pathlib
        print(jax.numpy.ones(2).sum(), "ucx" in pathlib.Path("/proc/self/maps").read_text())
    """
    assert run_python(code).stdout == "2.0 False\n"
