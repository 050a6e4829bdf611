import numpy as np
import pandas as pd
import pytest

from analysis.inputs.encounters import lookup

LISTS = {
    "one id": ["7"],
    "one width": [f"M{n:05}" for n in range(1000)],
    "exactly a word": [f"M{n:07}" for n in range(1000)],
    "many widths": [f"{n}{'-' * (n % 30)}" for n in range(1000)],
    "not ASCII": [f"{'é' * (n % 5)}{n} b" for n in range(1000)],
    "long": [*("x" * length for length in (127, 128, 129, 500)), *(str(n) for n in range(1000))],
}


def with_near_misses(ids):
    near = [edit for text in ids for edit in (text + "0", text[:-1] or "?", "0" + text, text * 40)]
    return pd.Series(np.random.default_rng(0).permutation(ids * 2 + near), dtype="str")


@pytest.mark.parametrize("hash_mask", [2**64 - 1, 15 << 60], ids=["real hashes", "clashing hashes"])
@pytest.mark.parametrize("ids", LISTS.values(), ids=LISTS)
def test_lookup_agrees_with_pandas(ids, hash_mask, monkeypatch):
    real = lookup._hash
    monkeypatch.setattr(lookup, "_hash", lambda words: real(words) & hash_mask)
    members, wanted = lookup.IdLookup(pd.Series(ids)), with_near_misses(ids)
    for batch in (wanted, wanted[3:9], wanted[wanted.str.len() == 1], wanted[:0]):
        assert members.find(batch).tolist() == pd.Index(ids).get_indexer(batch).tolist()


@pytest.mark.parametrize("ids", LISTS.values(), ids=LISTS)
def test_a_fingerprint_depends_on_the_id_alone(ids):
    wanted = with_near_misses(ids)
    together = pd.Series(lookup.fingerprints(wanted))
    assert pd.factorize(together)[0].tolist() == pd.factorize(wanted)[0].tolist()
    assert together.equals(wanted.groupby(wanted.str.len()).transform(lookup.fingerprints).astype(int))
