"""Gathers, scatters and windows with random attributes, against loops written from the spec."""

import itertools
import random

import numpy as np
import pytest
from command import evaluate
from op_cases import applies, compares, ints, single_op

SEEDS = range(40)


def check(folder, case):
    (result,) = evaluate(folder, case.text(), case.inputs, [case.expected[0].dtype])
    np.testing.assert_array_equal(result, case.expected[0], case.text(), strict=True)


def numbers(rng, shape, low=-9, high=9, dtype=np.float32):
    return np.random.default_rng(rng.randrange(1000)).integers(low, high, shape).astype(dtype)


class Indexing:
    """Random dimension numbers, named as a gather's."""

    def __init__(self, rng):
        self.operand = numbers(rng, [rng.randint(1, 4) for _ in range(rng.randint(0, 4))])
        shape = self.operand.shape
        roles = [rng.choice(["offset", "offset", "collapsed", "batching"]) for _ in shape]
        self.offset, self.collapsed, self.batching = (
            [axis for axis, role in enumerate(roles) if role == name]
            for name in ["offset", "collapsed", "batching"]
        )
        self.sizes = [rng.randint(1, n) if i in self.offset else 1 for i, n in enumerate(shape)]
        free = self.offset + self.collapsed
        self.index_map = rng.sample(free, rng.randint(min(len(free), 1), len(free)))

        batch = [(rng.randint(1, 3), None) for _ in range(rng.randint(0, 2))]
        batch += [(shape[axis], axis) for axis in self.batching]
        rng.shuffle(batch)
        self.batch_shape = [size for size, _ in batch]
        self.batch_of = [[paired for _, paired in batch].index(axis) for axis in self.batching]
        self.vectors = numbers(rng, [*self.batch_shape, len(self.index_map)], -1, 4, np.int32)
        self.vector_axis = rng.randint(0, len(batch))
        self.indices = np.moveaxis(self.vectors, -1, self.vector_axis)
        if len(self.index_map) == 1 and self.vector_axis == len(batch):
            self.indices = self.indices[..., 0]
        self.index_batching = [i + (i >= self.vector_axis) for i in self.batch_of]

        rank = len(batch) + len(self.offset)
        self.window_axes = sorted(rng.sample(range(rank), len(self.offset)))
        self.window_shape = list(self.batch_shape)
        for axis, along in zip(self.window_axes, self.offset, strict=True):
            self.window_shape.insert(axis, self.sizes[along])

    def elements(self):
        """Each window element's index, its place in the operand, and if that was clamped."""
        for index in np.ndindex(*self.window_shape):
            batch = [i for axis, i in enumerate(index) if axis not in self.window_axes]
            start = np.zeros(self.operand.ndim, int)
            start[self.index_map] = self.vectors[tuple(batch)]
            place = start.clip(0, np.subtract(self.operand.shape, self.sizes).astype(int))
            clamped = (place != start).any()
            place[self.batching] += np.array([batch[i] for i in self.batch_of], int)
            place[self.offset] += np.array([index[axis] for axis in self.window_axes], int)
            yield index, tuple(place), clamped

    def fields(self, *names):
        values = [
            self.window_axes,
            self.collapsed,
            self.batching,
            self.index_batching,
            self.index_map,
        ]
        pairs = [f"{name} = {value}" for name, value in zip(names, values, strict=True)]
        return f"{', '.join(pairs)}, index_vector_dim = {self.vector_axis}"


@pytest.mark.parametrize("seed", SEEDS)
def test_gather(seed, tmp_path):
    ix = Indexing(random.Random(seed))
    expected = np.zeros(ix.window_shape, np.float32)
    for index, place, _ in ix.elements():
        expected[index] = ix.operand[place]
    fields = ix.fields(
        "offset_dims",
        "collapsed_slice_dims",
        "operand_batching_dims",
        "start_indices_batching_dims",
        "start_index_map",
    )
    attributes = f"dimension_numbers = #stablehlo.gather<{fields}>, {ints(slice_sizes=ix.sizes)}"
    check(tmp_path, single_op("gather", [ix.operand, ix.indices], expected, attributes))


@pytest.mark.parametrize("seed", SEEDS)
def test_scatter_drops_windows_that_do_not_fit(seed, tmp_path):
    rng = random.Random(seed)
    ix = Indexing(rng)
    updates, expected = numbers(rng, ix.window_shape), ix.operand.copy()
    for index, place, clamped in ix.elements():
        expected[place] += 0 if clamped else updates[index]
    fields = ix.fields(
        "update_window_dims",
        "inserted_window_dims",
        "input_batching_dims",
        "scatter_indices_batching_dims",
        "scatter_dims_to_operand_dims",
    )
    attributes = f"scatter_dimension_numbers = #stablehlo.scatter<{fields}>"
    check(
        tmp_path,
        single_op(
            "scatter", [ix.operand, ix.indices, updates], expected, attributes, applies("add")
        ),
    )


def random_windows(rng, shape, dilated, apart=1):
    """Attributes, the shape of the result, and for each of its elements the places that it sees."""
    names = ["window_dimensions", "window_strides"] + [
        "base_dilations",
        "window_dilations",
    ] * dilated
    lists = {name: [rng.randint(1, 3) for _ in shape] for name in names}
    padding = [[rng.randint(-(n // 2), 2) for _ in range(2)] for n in shape]
    for name in names[1:]:
        lists[name] = [step * apart for step in lists[name]]
    padding = [[low * apart, high * apart] for low, high in padding]
    windows = []
    for axis, n in enumerate(shape):
        size, stride, base, step = [values[axis] for values in lists.values()] + [1, 1] * (
            not dilated
        )
        low, high = padding[axis]
        starts = range(-low, (n - 1) * base + 1 + high - (size - 1) * step, stride)
        reached = [range(start, start + size * step, step) for start in starts]
        windows.append(
            [[i // base for i in r if i % base == 0 and 0 <= i // base < n] for r in reached]
        )
    attributes = f"{ints(**lists)}, padding = dense<{padding}> : tensor<{len(shape)}x2xi64>"
    places = [list(itertools.product(*window)) for window in itertools.product(*windows)]
    return attributes, [len(along) for along in windows], places


@pytest.mark.parametrize("apart", [1, 10**9])
@pytest.mark.parametrize("seed", SEEDS)
def test_reduce_window(seed, apart, tmp_path):
    rng = random.Random(seed)
    x = numbers(rng, [rng.randint(1, 9) for _ in range(rng.randint(1, 3))])
    attributes, shape, places = random_windows(rng, x.shape, dilated=True, apart=apart)
    expected = np.float32([sum(x[place] for place in window) for window in places]).reshape(shape)
    check(
        tmp_path,
        single_op("reduce_window", [x, np.float32(0)], expected, attributes, applies("add")),
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_select_and_scatter(seed, tmp_path):
    rng = random.Random(seed)
    x = numbers(rng, [rng.randint(1, 9) for _ in range(rng.randint(1, 3))], -3, 2)
    attributes, shape, places = random_windows(rng, x.shape, dilated=False)
    source, expected = numbers(rng, shape), np.ones_like(x)
    for window, value in zip(places, source.ravel(), strict=True):
        if window:
            expected[max(window, key=x.__getitem__)] += value
    regions = f"{compares('GE')}, {applies('add')}"
    check(
        tmp_path,
        single_op("select_and_scatter", [x, source, np.float32(1)], expected, attributes, regions),
    )
