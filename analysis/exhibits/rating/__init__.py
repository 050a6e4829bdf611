"""The sections on the next year, and the sentences that page one shares with them."""

from analysis.exhibits.rating import (
    back_tests,
    care,
    contest,
    method,
    moves,
    next_year,
    rating,
    run_out,
    segments,
)

SECTIONS = [
    rating.section,
    segments.section,
    care.section,
    contest.section,
    back_tests.section,
    next_year.section,
    run_out.section,
    moves.section,
    method.section,
]
outlook, prediction, held = next_year.outlook, contest.verdict, back_tests.verdict
price, target, run_out_alert = rating.advice, care.target, run_out.alert
