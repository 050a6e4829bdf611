"""What extracts often call our columns. These names feed questions and drafts: a run never reads by them."""

import re

from schemas.fields import fold

# Names that can hardly mean anything else, the best first.
ALIASES = {
    "encounter_id": "claim id, visit id, pde id, prescription id, rx id, icn",
    "member_id": "patient id, person id, individual id, enrollee id, desynpuf id, patid, enrolid",
    "service_date": "claim start date, from date, service from date, service start date, first service date, "
    "dos, incurred date, treatment date, visit date, dispensing date, fill date, start date",
    "service_category": "service type, claim type, category, benefit type, benefit category, setting",
    "allowed": "allowed amount, total allowed, total allowed amount, eligible amount",
    "paid_date": "payment date",
    "birth_date": "dob",
    "death_date": "dod",
    "sex": "gender, sex ident",
    "enrolment_start": "enrolment start date, cover start, cover start date, effective date, start date",
    "enrolment_end": "enrolment end date, cover end, cover end date, termination date, end date",
    "year": "calendar year, enrolment year, cover year",
    "months_covered": "months, cover months, months enrolled, enrolment months",
    "policy_id": "contract id, certificate id",
    "status": "termination cause, termination reason, exit reason, exit cause, exit type, decrement",
    "issue_date": "inception date, commencement date, effective date, start date",
    "exit_date": "termination date, leaving date",
    "snapshot_date": "valuation date, extract date",
    "exit_duration": "duration, duration years, duration months, duration days",
    "issue_age": "entry age",
    "amount": "sum assured, sum insured, face amount, face, benefit amount",
    "q": "qx",
    "age": "attained age",
}
# Words that make a column worth asking about.
HINTS = {
    "encounter_id": "id",
    "member_id": "id",
    "service_date": "date",
    "service_category": "type, category",
    "allowed": "allowed, amount, cost, paid, payment",
    "archetype": "label, group, segment",
    "months_covered": "months",
    "status": "status, cause, reason, type",
    "issue_date": "occur date, date",
    "exit_date": "end date, date",
    "issue_age": "age",
}
_SPELLINGS = {
    "id": "no nbr num number key ref identifier",
    "date": "dt dte",
    "amount": "amt",
    "allowed": "alowd alwd allow",
    "cost": "cst",
    "payment": "pmt",
    "total": "tot",
    "claim": "clm",
    "member": "mbr mem memb bene beneficiary",
    "policy": "pol",
    "service": "srvc svc serv",
    "category": "cat",
    "cover": "coverage cvrage cvrg cov eligibility elig",
    "enrolment": "enrollment enrol enroll",
    "effective": "eff",
    "start": "begin",
    "termination": "term trm",
    "issue": "iss",
    "status": "stat sts",
    "duration": "dur",
    "months": "mons mos mths",
    "year": "yr",
    "": "of at the cd code",
}
_USUAL = {short: word for word, shorts in _SPELLINGS.items() for short in shorts.split()}
_KNOWN = {*_USUAL, *_SPELLINGS, "age", "birth", "death", "end", "entry", "exit", "paid", "type"}


def listed(names: dict[str, str], ours: str) -> list[str]:
    return names[ours].split(", ") if ours in names else []


def words(name: str) -> frozenset[str]:
    """`DateOfService`, `SRVC_DT` and `SVCDATE` have the same words."""
    pieces = re.findall(r"[^\W_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
    return frozenset(_USUAL.get(word, word) for piece in pieces for word in _unsquashed(piece)) - {""}


def _unsquashed(piece: str) -> list[str]:
    halves = [[piece[:at], piece[at:]] for at in range(2, min(len(piece), 12))]
    return next((pair for pair in halves if piece not in _KNOWN and set(pair) <= _KNOWN), [piece])
