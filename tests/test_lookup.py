import numpy as np
import pyarrow as pa
import pytest

from analysis.inputs.encounters import lookup

LISTS = {
    "one id": ["7"],
    "one width": [f"M{n:05}" for n in range(3000)],
    "many widths": [str(n) for n in range(3000)],
    "not ASCII": [f"{'é' * (n % 5)}{n} b" for n in range(3000)],
    "too long to pad": ["x" * 500, *(str(n) for n in range(3000))],
}


@pytest.mark.parametrize("hash_mask", [-1, 0xFF], ids=["real hashes", "clashing hashes"])
@pytest.mark.parametrize("ids", LISTS.values(), ids=LISTS)
def test_lookup_agrees_with_a_dictionary(ids, hash_mask, monkeypatch):
    real = lookup.fingerprints
    monkeypatch.setattr(lookup, "fingerprints", lambda values: real(values) & hash_mask)
    near_misses = [edit for text in ids for edit in (text + "0", text[:-1] or "?", "0" + text)]
    wanted = np.random.default_rng(0).permutation(ids * 2 + near_misses).tolist()
    position = {text: at for at, text in enumerate(ids)}
    members = lookup.IdLookup(pa.array(ids))
    assert members.find(pa.array(wanted)).tolist() == [position.get(text, -1) for text in wanted]
    assert members.find(pa.array([], pa.string())).tolist() == []
