"""The price: the rating table, what a relativity of 1 costs, and that cost a year on."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.capping import Capped
from analysis.archetypes.eligibility import sample_rows
from analysis.archetypes.grouping import SHORT_HISTORY, Grouping
from analysis.archetypes.groups import ages_on, sex_name
from analysis.inputs.encounters.year import Year
from analysis.rating.breaks import Settled
from analysis.rating.next_year import ENDS, RELATIVITIES, NextYear, Outcome, rate_interval, with_capped
from analysis.rating.score import (
    AGE,
    COST,
    RISK_SCORE,
    SAMPLE,
    SEX,
    YOUNG_ADULT,
    YOUNG_ADULTS,
    Regression,
    Score,
    Trial,
    personal_terms,
    usable,
)
from analysis.rating.table import ON_ARCHETYPES, ON_TIERS, ONE_RATE, SMALLEST, Choice, Rows, blend
from analysis.results import Answer
from analysis.statistics import divide
from schemas.roles import BOOK, Count, Estimate, Money, Public, Table, Uncapped

RATING = Table(
    "The rating table",
    {
        "tier": Public("An archetype, a tier of the score, or the short histories"),
        "members": Count("Members in it"),
        "score_from": Public("The score at which a tier begins"),
    }
    | RELATIVITIES
    | {
        # The price is no one row's cost, so it cannot give back that row's members.
        "relativity": Estimate("Its price over the base rate", of=BOOK),
        "capped_relativity": Estimate("The same for cost up to the pooling level", of=BOOK),
        "monthly_price": Estimate("That relativity at the projected rate, for a member month", of=BOOK),
        "actual": Estimate("Its own cost over the book's, which lower and upper are about", of="exposed"),
    },
)
FORMULA = Table(
    "The score, in money a year",
    {
        "term": Public("What is measured of a member"),
        "coefficient": Estimate("What it adds; for a service, each encounter"),
        "of_cost": Estimate("The share of a service's cost that is added too"),
    },
    of=BOOK,
)
AGE_SEX = Table(
    "The relativity of a member with a short history",
    {
        "age": Public("At the end of the year scored"),
        "sex": Public("Their sex"),
        "relativity": Estimate("It"),
    },
    of=BOOK,
)


@dataclass(frozen=True)
class Rating(Answer):
    price_on: Annotated[str, Public("archetypes, if each is a row; else tiers. Null if there is no price.")]
    scored_by: Annotated[str | None, Public("What the score is worked from; null if nothing predicts")]
    archetype_rows: Annotated[list[str], Public("The archetypes that are rows of the table")]
    rating_r2: Annotated[float, Estimate("The table's R² on held-out members, for cost as it is priced")]
    uncapped_r2: Annotated[float, Uncapped("The same with the largest people's true amounts")]
    birth_load: Annotated[float, Estimate("The share of the price that pays for the births to come")]
    rating: Annotated[pd.DataFrame, RATING]
    formula: Annotated[pd.DataFrame, FORMULA]
    age_sex: Annotated[pd.DataFrame, AGE_SEX]


@dataclass(frozen=True)
class Price(Answer):
    rated_cost: Annotated[float, Money("The next year's cost, as it is priced", of=BOOK)]
    tail_allowance: Annotated[float, Estimate("The share of it that the tail puts above the caps", of=BOOK)]
    base_rate: Annotated[float, Estimate("That cost a year of exposure: a relativity of 1", of=BOOK)]
    base_rate_lower: Annotated[float, Estimate("Its 95% low", of=BOOK)]
    base_rate_upper: Annotated[float, Estimate("Its 95% high", of=BOOK)]
    members_over_cap: Annotated[int, Count("Members who cost more than the pooling level")]
    pooled_cost: Annotated[float, Money("Their cost above it")]
    pooling_charge: Annotated[float, Estimate("Its share of the book's cost")]
    observed_trend: Annotated[float, Estimate("The rise in capped cost a member month", of=BOOK, step=0.001)]
    trend_lower: Annotated[float, Estimate("Its 95% low", of=BOOK, step=0.001)]
    trend_upper: Annotated[float, Estimate("Its 95% high", of=BOOK, step=0.001)]
    trend_is_set: Annotated[bool, Public("The study set the trend")]
    trend: Annotated[float, Public("The yearly rise that the price assumes")]
    projected_rate: Annotated[float, Estimate("The base rate a year on", of=BOOK)]
    projected_monthly: Annotated[float, Estimate("The same for a member month", of=BOOK)]
    projected_members: Annotated[int, Count("The members still covered in the last month")]
    projected_cost: Annotated[float, Estimate("A year of them at that rate", of=BOOK)]


@dataclass(frozen=True)
class RatingTable:
    """All that pricing a member needs, in plain numbers."""

    rows: Rows
    names: list[str]
    relativities: list[float]
    score: Score
    # A short history's relativity is this score times the scale.
    by_age: Score
    age_scale: float


@dataclass(frozen=True)
class Rated:
    answer: Rating
    table: RatingTable
    # For every member: the score, and the relativity, plain and up to the pooling level.
    scores: np.ndarray
    relativities: np.ndarray
    capped_relativities: np.ndarray


def still_covered(year: Year) -> np.ndarray:
    """In the last month with data, so far as the member list says."""
    return np.asarray(year.covered[:, np.flatnonzero(year.covered.any(axis=0))[-1]])


def project_price(
    grouping: Grouping, settled: Settled, capped: Capped, later: Outcome, next_year: NextYear
) -> Price:
    years = settled.book.this_year, settled.book.next_year
    before, after = (Outcome.of(year, next_year.basis, np.ones(len(year.cost))) for year in years)
    # The same members are in both years, so each one's part in the error is their part in the change.
    parts = [each.cost / each.cost.sum() - each.years / each.years.sum() for each in (before, after)]
    margin, growth = np.exp(1.96 * np.linalg.norm(parts[1] - parts[0])), settled.table.growth()[0]
    stated, (lower, upper) = grouping.settings.trend, rate_interval(later)
    trend = round(growth - 1, 3) if stated is None else stated
    pooled, members = np.maximum(later.cost - next_year.cap, 0), still_covered(capped.book.next_year).sum()
    return Price(
        rated_cost=later.cost.sum(),
        tail_allowance=1 - after.cost.sum() / later.cost.sum(),
        base_rate=later.rate,
        base_rate_lower=lower,
        base_rate_upper=upper,
        members_over_cap=int(np.count_nonzero(pooled)),
        pooled_cost=pooled.sum(),
        pooling_charge=pooled.sum() / later.cost.sum(),
        observed_trend=growth - 1,
        trend_lower=growth / margin - 1,
        trend_upper=growth * margin - 1,
        trend_is_set=stated is not None,
        trend=trend,
        projected_rate=later.rate * (1 + trend),
        projected_monthly=later.rate * (1 + trend) / 12,
        projected_members=members,
        projected_cost=later.rate * (1 + trend) * members,
    )


def _own_costs(
    rows: Rows, names: list[str], places: np.ndarray, later: Outcome, next_year: NextYear
) -> pd.DataFrame:
    """Each row's members, and their own cost with its interval. The short histories come last."""
    table = with_capped(later, places, len(rows) + 1, next_year.cap)
    table.index, tiers = pd.Index([*names, SHORT_HISTORY], name="tier"), names[len(rows.archetypes) :]
    # A group that is in the archetypes' table too has the one interval.
    shared = next_year.leading.set_index("archetype").drop(tiers, errors="ignore")
    table.update(shared[[prefix + name for prefix in ("", "capped_") for name in ENDS]])
    table.insert(0, "members", np.bincount(places, minlength=len(table)))
    table.insert(1, "score_from", pd.Series([0, *rows.edges], tiers) if rows.edges else np.nan)
    return table.assign(actual=table["relativity"])


def build_rating(
    grouping: Grouping,
    year: Year,
    trial: Trial,
    choice: Choice,
    later: Outcome,
    true_cost: np.ndarray,
    next_year: NextYear,
    price: Price,
) -> Rated:
    """`year` is the profile year, made whole. Members who were born after it teach the table nothing.

    They are charged as infants, so balancing the table spreads the cost of their births over everyone.
    """
    book, labels, clustered, exposed = grouping.book, grouping.labels, grouping.clustered, later.years > 0
    score, ages = trial.regression(trial.fullest).score(), ages_on(book.members.table, year.period.last_day)
    scores = score.of_members(book, year, np.arange(len(labels)))
    known, one_rate = exposed & ~(ages < 0), choice.kind(grouping.k) == ONE_RATE
    learners = clustered & exposed
    rows = choice.rows(labels[learners], scores[learners], later.at(learners), grouping.min_cell)
    places = np.where(clustered, rows.place(labels, scores), len(rows))

    people = personal_terms(
        ages_on(book.members.table, year.period.end).clip(min=0), book.members.table.get(SEX)
    )
    seen = np.flatnonzero(known)[sample_rows(known.sum(), 4 * SAMPLE, grouping.seed)]
    terms = usable(people.iloc[seen], max(grouping.min_cell, SMALLEST))
    by_age = Regression(terms.iloc[:, :0] if one_rate else terms, later.at(seen)).score()
    age_scores = by_age.of(people)

    def charge(outcome: Outcome) -> tuple[np.ndarray, float]:
        """The rows' relativities, and the scale of the short histories', balanced to the total cost."""
        rates = rows.rates(labels[learners], scores[learners], outcome.at(learners))
        short, expected = ~clustered[known], Outcome(age_scores * later.years, later.years).at(known)
        usual = expected.rates(short, 2)[1]
        scale = blend(short.astype(int), 2, age_scores[known], outcome.at(known))[1] / usual
        if one_rate or not scale > 0:
            scale = (rates[0] if one_rate else outcome.at(known).rate) / expected.rate
        charged = np.where(clustered, np.append(rates, 0)[places], age_scores * scale) @ later.years
        return rates * later.years.sum() / charged, scale * later.years.sum() / charged

    names = rows.names(grouping.names)
    table = _own_costs(rows, names, places, later, next_year)
    charges = {"relativity": charge(later), "capped_relativity": charge(later.capped(next_year.cap))}
    each = {}
    for name, (rates, scale) in charges.items():
        each[name] = np.where(clustered, np.append(rates, 0)[places], age_scores * scale)
        weights = later.years[~clustered] + 1e-6
        table[name] = [*rates, divide(each[name][~clustered] @ weights, weights.sum()).item()]

    table["monthly_price"] = table["relativity"] * price.projected_monthly
    rates, scale = charges["relativity"]
    unmet = (later.cost - each["relativity"] * later.rate * later.years)[ages < 0].sum()
    uncapped = replace(trial, outcome=Outcome(true_cost, later.years).at(trial.rows))
    answer = Rating(
        price_on=ON_ARCHETYPES if choice.kind(grouping.k) == ON_ARCHETYPES else ON_TIERS,
        scored_by=trial.fullest if choice.tiered else None,
        archetype_rows=names[: len(rows.archetypes)],
        rating_r2=choice.r2,
        uncapped_r2=uncapped.explained(choice.held_out).sum(),
        birth_load=unmet / later.cost.sum(),
        rating=table[table["members"] > 0].reset_index(),
        formula=_formula(score, grouping),
        age_sex=_age_sex(by_age, scale, grouping),
    )
    return Rated(
        answer, RatingTable(rows, names, rates.tolist(), score, by_age, scale), scores, *each.values()
    )


def _formula(score: Score, grouping: Grouping) -> pd.DataFrame:
    rows = {"Every member": [score.constant, np.nan]}
    for term in score.terms:
        sex, (first, last) = sex_name(term.of, grouping.settings), YOUNG_ADULTS
        words = {
            AGE: f"Aged {term.of} or over",
            SEX: sex,
            YOUNG_ADULT: f"{sex}, aged {first} to {last}",
            RISK_SCORE: "Each point of risk score",
        }
        name = words.get(term.kind, f"{term.of}, each encounter")
        rows.setdefault(name, [np.nan, np.nan])[term.kind == COST] = term.weight
    return pd.DataFrame([(term, *weights) for term, weights in rows.items()], columns=list(FORMULA.columns))


def _age_sex(by_age: Score, scale: float, grouping: Grouping) -> pd.DataFrame:
    steps = sorted({0, *(int(term.of) for term in by_age.terms if term.kind == AGE)})
    if any(term.kind == YOUNG_ADULT for term in by_age.terms):
        steps = sorted({*steps, YOUNG_ADULTS[0], YOUNG_ADULTS[1] + 1})
    bands = [f"{first} to {end - 1}" for first, end in zip(steps, steps[1:])]
    bands.append(f"{steps[-1]} and over" if bands else "Any")
    codes: list[str | None] = [term.of for term in by_age.terms if term.kind == SEX]
    # The commonest sex is the base, and has no term.
    codes = (
        [grouping.book.members.table[SEX].loc[lambda sex: ~sex.isin(codes)].mode()[0], *codes]
        if codes
        else [None]
    )
    grid = pd.MultiIndex.from_product([steps, codes]).to_frame(index=False)
    scores = by_age.of(personal_terms(grid[0].to_numpy(float), grid[1]))
    sexes = [sex_name(code, grouping.settings) if code else "Any" for code in codes]
    return pd.DataFrame(
        {"age": np.repeat(bands, len(codes)), "sex": sexes * len(steps), "relativity": scores * scale}
    )
