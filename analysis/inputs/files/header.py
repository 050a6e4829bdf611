"""Finds a table's header, and matches its names to ours."""

import difflib
import json
import re
from collections.abc import Collection, Sequence

from schemas.fields import fold
from schemas.source import Source

SEARCHED_ROWS = 60
MAX_COLUMNS = 2000

# Names that extracts often use. They only ever feed a suggestion.
_SYNONYMS = {
    "encounter_id": ["claim_id", "clm_id", "claim_number", "claim_no", "visit_id", "pde_id"],
    "member_id": ["patient_id", "person_id", "bene_id", "desynpuf_id", "subscriber_id", "mbr_id"],
    "service_date": [
        "claim_start_date",
        "clm_from_dt",
        "date_of_service",
        "dos",
        "srvc_dt",
        "dispensing_date",
    ],
    "service_category": ["claim_type", "category", "service_type", "type_of_service"],
    "allowed": ["allowed_amount", "paid_amount", "amount", "cost", "clm_pmt_amt", "tot_rx_cst_amt"],
    "archetype": ["label", "group", "segment"],
    "birth_date": ["dob", "date_of_birth", "bene_birth_dt"],
    "death_date": ["dod", "date_of_death", "bene_death_dt"],
    "sex": ["gender"],
    "enrolment_start": ["enrollment_start_date", "coverage_start"],
    "enrolment_end": ["enrollment_end_date", "coverage_end"],
    "policy_id": ["pol_num", "policy_number", "policy_no"],
    "status": ["termination_cause", "policy_status", "exit_reason"],
    "issue_date": ["start_date", "inception_date", "commencement_date", "occur_date"],
    "exit_date": ["term_date", "termination_date", "end_date"],
    "exit_duration": ["duration"],
    "issue_age": ["age", "entry_age", "age_at_issue"],
}


def key(name: str) -> str:
    """`Member ID`, `member_id` and `MemberId` are one name."""
    return re.sub(r"[\W_]+", "", fold(name)).replace("enrollment", "enrolment")


def best_row(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> tuple[int, tuple[int, int]]:
    """The first row with most of the wanted names (else the widest), and its score."""
    keys = {key(name) for name in wanted}
    scores = []
    for row in rows:
        matches = len(keys & {key(cell) for cell in row})
        scores.append((matches, 0 if matches else sum(bool(cell.strip()) for cell in row)))
    best = max(scores, default=(0, 0))
    return (scores.index(best) if scores else 0), best


def suggest_columns(
    missing: list[str], absent: set[str], header: Sequence[str], given: dict[str, list[str]]
) -> dict[str, list[str]]:
    """Pairs the closest names first. An optional column needs a sure match."""
    pairs = {ours: theirs for ours, theirs in given.items() if ours not in missing}
    free = [name for name in header if name.strip() and [name] not in pairs.values()]
    likeness = sorted(
        (-difflib.SequenceMatcher(None, key(alias), key(theirs)).ratio(), ours, theirs)
        for ours in absent
        for alias in [ours, *_SYNONYMS.get(ours, []), *given.get(ours, [])]
        for theirs in free
    )
    for score, ours, theirs in likeness:
        if (
            -score > (0.75 if ours in missing else 0.95)
            and ours not in pairs
            and [theirs] not in pairs.values()
        ):
            pairs[ours] = [theirs]
    unmatched = [
        ours
        for ours in missing
        if ours not in pairs and not (ours == "exit_date" and "exit_duration" in pairs)
    ]
    return pairs | {ours: ["YOUR_COLUMN"] for ours in unmatched}


def mapping_advice(role: str, source: Source, pairs: dict[str, list[str]]) -> str:
    """The `columns` setting to paste."""
    if source.frame is not None:
        columns = {ours: theirs[0] if len(theirs) == 1 else theirs for ours, theirs in pairs.items()}
        return f"  Say which is which by passing, for example: {{'frame': {role}, 'columns': {columns}}}"
    return (
        f"  Say which is which under {role} in study.yml, for example:\n"
        f"    path: {source.path or source.table}\n    columns:"
        + "".join(f"\n      {ours}: {_as_yaml(theirs)}" for ours, theirs in pairs.items())
    )


def _as_yaml(names: list[str]) -> str:
    plain = len(names) == 1 and re.fullmatch(r"\w[\w. ]*\w", names[0])
    return names[0] if plain else json.dumps(names[0] if len(names) == 1 else names, ensure_ascii=False)
