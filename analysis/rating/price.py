"""The price: the rating table, what a relativity of 1 costs, and that cost a year on."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd

from analysis.archetypes.grouping import Grouping
from analysis.archetypes.groups import ages_on, sex_name
from analysis.archetypes.preparation import sample_rows
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.year import Year
from analysis.rating import score
from analysis.rating.next_year import ENDS, RELATIVITIES, FollowUp, NextYear, Outcome, margins, with_capped
from analysis.rating.score import AGE, SEX, YOUNG_ADULT, YOUNG_ADULTS, Regression, Score, Trial
from analysis.rating.table import ON_ARCHETYPES, ON_TIERS, SMALLEST, Choice, Rows, blend, cut_rows
from analysis.results import Answer
from schemas.roles import BOOK, Count, Estimate, Money, Public, Table, Uncapped

RATING = {
    "tier": Public("An archetype, a tier of the score, or the short histories"),
    "members": Count("Members in it"),
    "score_from": Public("The score at which a tier begins"),
    **RELATIVITIES,
    # The price is no one row's cost, so it cannot give back that row's members.
    "relativity": Estimate("Its price over the base rate", of=BOOK),
    "capped_relativity": Estimate("The same for cost up to the pooling level", of=BOOK),
    "monthly_price": Estimate("That relativity at the projected rate, for a member month", of=BOOK),
    "actual": Estimate("Its own cost over the book's, which lower and upper are about", of="exposed"),
}
FORMULA = {
    "term": Public("What is measured of a member"),
    "coefficient": Estimate("What it adds; for a service, each encounter"),
    "of_cost": Estimate("The share of a service's cost that is added too"),
}
AGE_SEX = {"age": Public("At the year's end"), "sex": Public("The sex"), "relativity": Estimate("Theirs")}


@dataclass(frozen=True)
class Rating(Answer):
    price_on: Annotated[str, Public("archetypes, if each is a row; else tiers. Null if there is no price.")]
    scored_by: Annotated[str | None, Public("What the score is worked from; null if nothing predicts")]
    archetype_rows: Annotated[list[str], Public("The archetypes that are rows of the table")]
    rating_r2: Annotated[float, Estimate("The table's R² on held-out members, for cost as it is priced")]
    uncapped_r2: Annotated[float, Uncapped("The same with the largest people's true amounts")]
    birth_load: Annotated[float, Estimate("The share of the price that pays for the births to come")]
    rating: Annotated[pd.DataFrame, Table("The rating table", RATING)]
    formula: Annotated[pd.DataFrame, Table("The score, in money a year", FORMULA, of=BOOK)]
    age_sex: Annotated[pd.DataFrame, Table("How members with a short history are priced", AGE_SEX, of=BOOK)]


@dataclass(frozen=True)
class Price(Answer):
    rated_cost: Annotated[float, Money("The next year's cost, as it is priced", of=BOOK)]
    tail_allowance: Annotated[float, Estimate("The share of it that the tail puts above the caps", of=BOOK)]
    base_rate: Annotated[float, Estimate("That cost a year of exposure: a relativity of 1", of=BOOK)]
    base_rate_lower: Annotated[float, Estimate("Its 95% low", of=BOOK)]
    base_rate_upper: Annotated[float, Estimate("Its 95% high", of=BOOK)]
    base_monthly: Annotated[float, Estimate("The base rate for a member month", of=BOOK)]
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
    """All that gives a member their relativity, in plain numbers. The short histories are the last row."""

    k: int
    rows: Rows
    names: list[str]
    score: Score
    # A short history's score is by age and sex, and multiplies their row's relativity.
    by_age: Score
    relativities: list[float]

    def scores(self, book: Book, year: Year, labels: np.ndarray) -> np.ndarray:
        scores = np.zeros(len(labels))
        for members, formula in ((labels < self.k, self.score), (labels == self.k, self.by_age)):
            scores[members] = formula.of_members(book, year, np.flatnonzero(members))
        return scores

    def place(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.where(labels < self.k, self.rows.place(labels, scores), len(self.rows))

    def charge(self, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.take(self.relativities, self.place(labels, scores)) * np.where(labels < self.k, 1, scores)


@dataclass(frozen=True)
class Rated:
    table: RatingTable
    # For every member: the score, and the relativity, plain and up to the pooling level.
    scores: np.ndarray
    relativities: np.ndarray
    capped_relativities: np.ndarray


def still_covered(year: Year) -> np.ndarray:
    """In the last month with data, so far as the member list says."""
    return np.asarray(year.covered[:, np.flatnonzero(year.covered.any(axis=0))[-1:]].any(axis=1))


def project_price(follow: FollowUp) -> Price:
    before, after = (follow.outcome(year, loads=1) for year in follow.settled.years)
    # The same members are in both years, so each one's part in the error is their part in the change.
    parts = [each.cost / each.cost.sum() - each.years / each.years.sum() for each in (before, after)]
    margin, growth = np.exp(1.96 * np.linalg.norm(parts[1] - parts[0])), follow.settled.table.growth()[0]
    stated, cost, rate = follow.grouping.settings.trend, follow.later.cost, follow.later.rate
    below, above = margins(cost.sum(), np.sum((cost - rate * follow.later.years) ** 2), cost.max())
    trend = round(growth - 1, 3) if stated is None else stated
    pooled, members = np.maximum(cost - follow.cap, 0), still_covered(follow.grouping.book.next_year).sum()
    return Price(
        rated_cost=cost.sum(),
        tail_allowance=1 - after.cost.sum() / cost.sum(),
        base_rate=rate,
        base_rate_lower=rate * np.exp(-below),
        base_rate_upper=rate * np.exp(above),
        base_monthly=rate / 12,
        members_over_cap=int(np.count_nonzero(pooled)),
        pooled_cost=pooled.sum(),
        pooling_charge=pooled.sum() / cost.sum(),
        observed_trend=growth - 1,
        trend_lower=growth / margin - 1,
        trend_upper=growth * margin - 1,
        trend_is_set=stated is not None,
        trend=trend,
        projected_rate=rate * (1 + trend),
        projected_monthly=rate * (1 + trend) / 12,
        projected_members=members,
        projected_cost=rate * (1 + trend) * members,
    )


def build_table(follow: FollowUp, year: Year, trial: Trial, choice: Choice) -> Rated:
    """`year` is the profile year, made whole. Members who were born after it teach the table nothing.

    They are charged as infants, so balancing the table spreads the cost of their births over everyone.
    """
    grouping, later, book = follow.grouping, follow.later, follow.grouping.book
    labels, min_cell, learners = grouping.labels, grouping.min_cell, grouping.clustered & (later.years > 0)
    known = np.flatnonzero((later.years > 0) & ~(ages_on(book.members.table, year.period.last_day) < 0))
    people = score.personal_terms(ages_on(book.members.table, year.period.end), book.members.table.get(SEX))
    seen = known[sample_rows(len(known), 4 * score.SAMPLE, grouping.settings.seed)]
    terms = score.usable(people.iloc[seen], max(min_cell, SMALLEST))
    by_age = Regression(terms if choice.r2 else terms.iloc[:, :0], later.at(seen)).score()
    formula, rows = Regression(trial.terms, trial.outcome).score(), Rows(choice.own, [])
    table = RatingTable(grouping.k, rows, [], formula, by_age, [])
    scores, age_scores = table.scores(book, year, labels), by_age.of(people)[known]
    if choice.tiered:
        rows = cut_rows(choice.own, labels[learners], scores[learners], later.at(learners), min_cell)
    table = replace(table, rows=rows, names=rows.names(grouping.names))

    def balanced(outcome: Outcome) -> RatingTable:
        """With relativities that charge this cost in all."""
        rates = rows.rates(labels[learners], scores[learners], outcome.at(learners))
        # The short histories' own cost moves the level of their scores, as far as it is credible.
        short, everyone = (labels[known] == grouping.k).astype(int), outcome.at(known)
        scale = blend(short, 2, age_scores, everyone)[1] / everyone.mean_of(age_scores, short, 2)[1]
        if not (choice.r2 and scale > 0):
            usual = np.average(age_scores, weights=everyone.years)
            scale = (everyone.rate if choice.r2 else rates[0]) / usual
        charged = replace(table, relativities=[*rates, scale]).charge(labels, scores) @ later.years
        return replace(table, relativities=(np.append(rates, scale) * later.years.sum() / charged).tolist())

    table, pooled = balanced(later), balanced(later.capped(follow.cap))
    return Rated(table, scores, table.charge(labels, scores), pooled.charge(labels, scores))


def describe_table(
    follow: FollowUp, trial: Trial, choice: Choice, rated: Rated, next_year: NextYear, price: Price
) -> Rating:
    grouping, later, names, edges = follow.grouping, follow.later, rated.table.names, rated.table.rows.edges
    places, tiers = rated.table.place(grouping.labels, rated.scores), names[len(choice.own) : -1]
    table = with_capped(later, places, len(names), follow.cap).set_axis(pd.Index(names, name="tier"))
    # A group that is in the archetypes' table too has the one interval.
    shared = next_year.pricing.set_index("archetype").drop(tiers, errors="ignore")
    table.update(shared[[prefix + name for prefix in ("", "capped_") for name in ENDS]])
    table.insert(0, "members", np.bincount(places, minlength=len(names)))
    table.insert(1, "score_from", pd.Series([0, *edges], tiers) if edges else np.nan)
    # A row in which nobody stayed still has a price.
    table["actual"], weighted = table["relativity"], replace(later, years=later.years + 1e-6)
    table["relativity"] = weighted.mean_of(rated.relativities, places, len(names))
    table["capped_relativity"] = weighted.mean_of(rated.capped_relativities, places, len(names))
    table["monthly_price"] = table["relativity"] * price.projected_monthly
    born = ages_on(grouping.book.members.table, grouping.book.this_year.period.last_day) < 0
    unmet = later.cost - rated.relativities * later.rate * later.years
    true = follow.outcome(follow.settled.years[1], loads=follow.true_loads)
    return Rating(
        price_on=ON_ARCHETYPES if len(choice.own) == grouping.k else ON_TIERS,
        scored_by=trial.fullest if choice.tiered else None,
        archetype_rows=names[: len(choice.own)],
        rating_r2=choice.r2,
        uncapped_r2=score.explained(true.at(trial.rows), choice.held_out).sum(),
        birth_load=unmet[born].sum() / later.cost.sum(),
        rating=table[table["members"] > 0].reset_index(),
        formula=_formula(rated.table.score, grouping),
        age_sex=_age_sex(rated.table, grouping),
    )


def _formula(formula: Score, grouping: Grouping) -> pd.DataFrame:
    rows = {"Every member": [formula.constant, np.nan]}
    for term in formula.terms:
        sex, (first, last) = sex_name(term.of, grouping.settings), YOUNG_ADULTS
        words = {AGE: f"Aged {term.of} or over", SEX: sex, YOUNG_ADULT: f"{sex}, aged {first} to {last}"}
        words[score.RISK_SCORE] = "Each point of risk score"
        name = words.get(term.kind, f"{term.of}, each encounter")
        rows.setdefault(name, [np.nan, np.nan])[term.kind == score.COST] = term.weight
    return pd.DataFrame([(term, *weights) for term, weights in rows.items()], columns=list(FORMULA))


def _age_sex(table: RatingTable, grouping: Grouping) -> pd.DataFrame:
    terms = table.by_age.terms
    young = (YOUNG_ADULTS[0], YOUNG_ADULTS[1] + 1) if any(term.kind == YOUNG_ADULT for term in terms) else ()
    steps = sorted({0, *young, *(int(term.of) for term in terms if term.kind == AGE)})
    bands = [f"{first} to {end - 1}" for first, end in zip(steps, steps[1:])]
    bands.append(f"{steps[-1]} and over" if bands else "Any")
    if codes := [term.of for term in terms if term.kind == SEX]:
        # The commonest sex is the base, and has no term.
        codes.insert(0, grouping.book.members.table[SEX].loc[lambda sex: ~sex.isin(codes)].mode()[0])
    grid = pd.MultiIndex.from_product([steps, codes or ["any"]], names=["age", "sex"]).to_frame(index=False)
    scores = table.by_age.of(score.personal_terms(grid["age"].to_numpy(float), grid["sex"]))
    grid["age"] = grid["age"].map(dict(zip(steps, bands)))
    grid["sex"] = [sex_name(code, grouping.settings) for code in grid["sex"]]
    return grid.assign(relativity=scores * table.relativities[-1])
