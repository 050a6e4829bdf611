import numpy as np
import pandas as pd
import pytest

from analysis.inputs.values import hash_ids

LISTS = {
    "one id": ["7"],
    "one width": [f"M{n:05}" for n in range(100)],
    "eight bytes": [f"M{n:07}" for n in range(100)],
    "many widths": [f"{n}{'-' * (n % 30)}" for n in range(100)],
    "not ASCII": [f"{'é' * (n % 5)}{n} b" for n in range(100)],
    "long": [*("x" * length for length in (127, 128, 129, 500)), *(str(n) for n in range(100))],
}


def with_near_misses(ids):
    near = [edit for text in ids for edit in (text + "0", text[:-1] or "?", "0" + text, text + "x" * 130)]
    return pd.Series(np.random.default_rng(0).permutation(ids * 2 + near), dtype="str")


@pytest.mark.parametrize("ids", LISTS.values(), ids=LISTS)
def test_a_hash_depends_on_the_id_alone(ids):
    wanted = with_near_misses(ids)
    together = pd.Series(hash_ids(wanted))
    assert pd.factorize(together)[0].tolist() == pd.factorize(wanted)[0].tolist()
    assert together.equals(wanted.groupby(wanted.str.len()).transform(hash_ids).astype(int))
