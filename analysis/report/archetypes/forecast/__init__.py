"""The sections on the next year, and the sentences that page one shares with them."""

from analysis.report.archetypes.forecast import care, contest, moves, next_year

SECTIONS = [next_year.section, moves.section, contest.section, care.section]
outlook, prediction, target = next_year.outlook, contest.verdict, care.target
