"""Pandera schemas of the archetype study's inputs."""

from pandera.pandas import Check, DataFrameSchema

from schemas.tables import MAX_AMOUNT, between, column, not_before, whole

_MAX_NUMBER = 1e15
_LINE_NUMBER = "(claim|clm|service|svc)?line(number|num|nbr|no)"

ENCOUNTERS = DataFrameSchema(
    {
        "encounter_id": column("id"),
        "member_id": column("id"),
        "service_date": column("date"),
        "service_category": column("label"),
        "allowed": column("money", between(-MAX_AMOUNT, MAX_AMOUNT)),
        "version": column("number", between(0, _MAX_NUMBER), required=False, blank=True),
        "line_number": column(
            "number", between(0, _MAX_NUMBER), required=False, blank=True, also=_LINE_NUMBER
        ),
        "paid_date": column("date", required=False, blank=True),
    },
    name="encounters",
)

MEMBERS = DataFrameSchema(
    {
        "member_id": column("id"),
        "birth_date": column("date", required=False, blank=True),
        "sex": column("label", required=False, blank=True),
        "death_date": column("date", required=False, blank=True, ends=True),
        "enrolment_start": column("date", required=False),
        "enrolment_end": column("date", required=False, blank=True, ends=True),
        "year": column(
            "number", whole(), Check.in_range(1900, 2200, error="is not a calendar year"), required=False
        ),
        "months_covered": column("number", between(0, 12), required=False),
        "risk_score": column("number", between(-_MAX_NUMBER, _MAX_NUMBER), required=False, blank=True),
    },
    checks=[not_before("enrolment_end", "enrolment_start"), not_before("death_date", "birth_date")],
    name="members",
)

TRUTH = DataFrameSchema({"member_id": column("id"), "archetype": column("label")}, name="truth")
