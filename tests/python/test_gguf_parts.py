"""A GGUF model that is split into parts loads whole, or not at all."""

import numpy as np
import pytest
from test_low_bit_helpers import write_gguf

import nybble

pytestmark = pytest.mark.filterwarnings("error")

TENSORS = {f"w{i}": np.full((2, 32), i, np.float32) for i in range(6)}


def assert_loaded(tensors, names=TENSORS):
    assert sorted(tensors) == sorted(names)
    for name in names:
        np.testing.assert_array_equal(tensors[name], TENSORS[name])


def split_gguf(folder, tensors=TENSORS, **options):
    folder.mkdir(exist_ok=True)
    stored = {name: (values, None) for name, values in tensors.items()}
    write_gguf(folder / "model.gguf", stored, **{"split_max_tensors": 2} | options)
    return sorted(folder.glob("*.gguf"))


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_any_part_of_a_gguf_gives_all(tmp_path, small_first_shard):
    parts = split_gguf(tmp_path, small_first_shard=small_first_shard)
    assert len(parts) == 3 + small_first_shard
    for path in [*parts, str(tmp_path)]:
        assert_loaded(nybble.load_gguf(path))


def test_a_gguf_with_a_wrong_part_is_refused(tmp_path):
    first, second, third = split_gguf(tmp_path / "model")
    second.unlink()
    with pytest.raises(FileNotFoundError, match=r"model-00002-of-00003\.gguf is missing"):
        nybble.load_gguf(third)

    fewer = split_gguf(tmp_path / "fewer", dict(list(TENSORS.items())[:5]))
    shifted = split_gguf(tmp_path / "shifted", {f"w{i + 1}": TENSORS["w0"] for i in range(6)})
    for impostor, complaint in [
        (third, "should be part 2 of 3, but says that it is part 3 of 3"),
        (fewer[1], "model of 5 tensors, but the parts beside it make 6"),
        (shifted[1], "'w4' is in both"),
    ]:
        second.write_bytes(impostor.read_bytes())
        with pytest.raises(ValueError, match=complaint):
            nybble.load_gguf(first)
    with pytest.raises(ValueError, match=r"part 1 of .* must end in -00001-of-00003\.gguf"):
        nybble.load_gguf(first.rename(tmp_path / "renamed.gguf"))
