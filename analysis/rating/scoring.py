"""The rating as it is stored in model.json, and its use on any book."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from analysis.archetypes.grouping import COST, Grouping, MemberModel
from analysis.archetypes.preparation import cap_book, cap_year
from analysis.archetypes.structure import MATERIAL
from analysis.errors import StudyError
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.period import Period
from analysis.inputs.encounters.year import Year
from analysis.rating.breaks import FEWEST_JUDGED, Settled, settle
from analysis.rating.price import Price, RatingTable, still_covered
from analysis.rating.score import AGE, RISK_SCORE, SEX
from analysis.rating.services import NEXT, THIS, scaled
from analysis.statistics import divide
from schemas.archetypes import ArchetypeSettings
from schemas.fields import fold

# A feature's mean, in the study's standard deviations; and the population stability index of the shares.
FEATURE_DRIFT, SHARE_DRIFT = 0.25, 0.1
# Fewer members than this cannot show run-out or a break, so the study's own allowances apply.
HANDFUL = 100
SCALED_UP = "Use and cost were scaled for the score, to allow for run-out or for an accepted break."


@dataclass(frozen=True)
class Service:
    """What the study saw of one."""

    name: str
    # For each of the study's years: what made its use and its cost whole.
    scales: dict[str, list[float]]
    # Its use in January to December, over its average.
    season: list[float]
    # The share of the members who used it, if it carries weight in the price.
    users: float


@dataclass(frozen=True)
class StoredRating:
    table: RatingTable
    base_rate: float
    trend: float
    # From the profile year to the next: the growth in unit costs, and in use.
    inflation: float
    use_growth: float
    services: dict[str, Service]
    members: int
    # For each of the study's years, each service's capped cost, by which that extract is known again.
    extracts: dict[str, dict[str, int]]

    @classmethod
    def of(cls, table: RatingTable, price: Price, settled: Settled) -> Self:
        months, services = settled.table, {}
        use, days = months.use * (months.exposure > 0), months.member_days
        rates = divide(use[:, THIS] + use[:, NEXT], days[THIS] + days[NEXT])
        seasons = np.nan_to_num(divide(rates, use.sum(axis=1, keepdims=True) / days.sum()), nan=1)
        book, (in_cost, in_use) = settled.capped.book, months.growth()
        counts = book.next_year.counts
        for at, name in enumerate(months.services):
            scales = {period.label: each[:, at].tolist() for period, each in settled.scales.items()}
            users = float(np.mean(counts[at] > 0) * (months.cost[at].sum() >= MATERIAL * months.cost.sum()))
            season = np.roll(seasons[at], months.months[0].month - 1).tolist()
            services[fold(name)] = Service(name, scales, season, users)
        extracts = {year.period.label: _costs(book, year) for year in (book.this_year, book.next_year)}
        growth = in_cost / in_use, in_use
        return cls(table, price.base_rate, price.trend, *growth, services, counts.shape[1], extracts)

    def unit_costs(self, years_on: float) -> float:
        """Over the profile year's: as observed for a year, and at the trend after that."""
        return float(self.inflation ** min(years_on, 1) * (1 + self.trend) ** max(years_on - 1, 0))

    def place(self, book: Book, year: Year, model: MemberModel) -> tuple[np.ndarray, np.ndarray]:
        """Each member's archetype and score, net of the whole book's growth, which is in the base rate."""
        later = years_on(model, year.period)
        year = scaled(year, 1, 1 / self.unit_costs(later))
        less_growth = self.use_growth ** -np.clip(later, 0, 1)
        labels = model.assign(year, book.categories)
        return labels, self.table.scores(book, scaled(year, less_growth, less_growth), labels)

    def allowances(self, book: Book, settings: ArchetypeSettings) -> tuple[np.ndarray, list[str]]:
        """What makes the book's year whole, and the services or segments that have a break in it."""
        year, label, capped = book.this_year, book.this_year.period.label, cap_book(book)
        seen = [self.services.get(fold(name), Service(name, {}, [1] * 12, 0)) for name in book.categories]
        studied = np.reshape([each.scales.get(label, [1, 1]) for each in seen], (-1, 2)).T
        if len(year.cost) < HANDFUL or self.extracts.get(label) == _costs(book, capped.book.this_year):
            return studied, []
        seasons = np.reshape([each.season for each in seen], (-1, 12))[:, year.period.month_starts.month - 1]
        settled = settle(capped, settings, np.tile(seasons, 2))
        broken = [each.name for each in settled.unsettled if 0 < each.months[THIS].sum() < 12]
        # A service that is missing all year leaves no trace in the months. A few chosen members may lack it.
        present = {fold(name) for name, counts in zip(book.categories, year.counts) if counts.any()}
        if len(year.cost) >= self.members / 2 or not present <= set(self.services):
            agreed = present | set(map(fold, settings.accept_breaks))
            missed = [each for name, each in self.services.items() if name not in agreed]
            broken += [each.name for each in missed if each.users * len(year.cost) >= FEWEST_JUDGED]
        # The study had a year more to judge run-out by, so its view stands unless this extract differs.
        own = settled.scales[year.period]
        return studied if np.allclose(own, studied, rtol=0.03) else own, list(dict.fromkeys(broken))


def _costs(book: Book, year: Year) -> dict[str, int]:
    return {name: round(cost) for name, cost in zip(book.categories, year.service_cost.sum(axis=1)) if cost}


def years_on(model: MemberModel, period: Period) -> float:
    first = Period.of(model.year).start
    return period.start.year - first.year + (period.start.month - first.month) / 12


def score(stored: dict[str, Any], book: Book, settings: ArchetypeSettings) -> tuple[pd.DataFrame, list[str]]:
    """A row for each member, and notes for the analyst. Prices are for the twelve months after the book's."""
    model, year = TypeAdapter(MemberModel).validate_python(stored), book.this_year
    if year.months_of_data < model.min_months:
        raise StudyError(
            f"No member has {model.min_months:g} months of cover with data in {year.period.label}. "
            "Give year as the first day of the latest twelve months with data, such as 2024-07-01."
        )
    rating = TypeAdapter(StoredRating | None).validate_python(stored.get("price"))
    later = years_on(model, year.period)
    if "caps" in stored:
        level = rating.unit_costs(later) if rating else 1
        year = cap_year(year, **{name: cap * level for name, cap in stored["caps"].items()})[0]
    labels, rated, notes = model.assign(year, book.categories), pd.DataFrame(), []
    if rating:
        scales, broken = rating.allowances(book, settings)
        whole, table = scaled(year, *scales), rating.table
        placed, scores = rating.place(book, whole, model)
        # The profile year's members were clustered as they stood.
        labels = placed if later else labels
        rated["tier"] = np.take(table.names, table.place(labels, scores))
        rated["relativity"] = table.charge(labels, scores)
        rated["score"] = np.where(labels < table.k, scores, np.nan)
        rated["price"] = rated["relativity"] * rating.base_rate * (1 + rating.trend) ** later
        notes += [SCALED_UP] * (whole is not year)
        notes.append(f"Prices are for a year of cover in {year.period.next.label}.")
        if broken:
            rated.loc[:], names = np.nan, ", ".join(broken)
            notes.append(f"No prices: there is a break in {names}. Mend it, or see accept_breaks.")
        notes += blank_if_lacking(rated, {term.kind for term in table.score.terms}, book, table.rows.edges)
    elif "earlier_rating" in stored:
        rated, notes = stored["earlier_rating"](book, settings, labels)
    else:
        notes.append("The study gave no price, so there are no tiers.")
    grouping = Grouping(book, settings, 0, model, model.profiles(year, book.categories), labels)
    members = pd.DataFrame({"member_id": book.members.table["member_id"].array})
    members["archetype"] = np.take(grouping.names, labels)
    if knows_cover := book.members.cover_from != "assumed":
        members["months_covered"] = year.months_covered
    members = members.join(rated)
    if rating or knows_cover:
        members["still_covered"] = still_covered(year)
    segments = book.members.segments.astype("str").reset_index(drop=True)
    segments = segments.rename(columns={name: f"{name}_segment" for name in members})
    return members.join(segments), _drift_notes(grouping) + notes


def blank_if_lacking(rated: pd.DataFrame, needed: set[str], book: Book, edges: list | None) -> list[str]:
    """One member's blank takes the study's mean, but a column that is not there is a mistake."""
    people = book.members.table
    stated = people.dropna(axis=1, how="all") if len(people) >= HANDFUL else people
    if not (lacking := sorted(needed & {AGE, SEX, RISK_SCORE} - set(stated))):
        return []
    blank = list(rated) if edges else ["score"]
    rated.loc[:, blank] = np.nan
    return [f"The members have no {' or '.join(lacking)}, so these are blank: {', '.join(blank)}."]


def _drift_notes(grouping: Grouping) -> list[str]:
    model, year = grouping.model, grouping.book.this_year
    notes = [
        f"Unknown category {name}: its {counts.sum():,} encounters add to cost and active months only."
        for name, counts in zip(grouping.book.categories, year.counts)
        if counts.any() and fold(name) not in map(fold, model.categories)
    ]
    notes += [
        f"The category {name} has no encounters in {year.period.label}."
        for name, counts in zip(model.categories, grouping.profiles.T[:COST])
        if not counts.any() and len(counts) >= HANDFUL
    ]
    if missing := len(year.missing_months):
        notes.append(f"{missing} months of {year.period.label} are missing, so members look too healthy.")
    if short := int((~grouping.clustered).sum()):
        notes.append(f"{short:,} members have under {model.min_months:g} months of cover, so no archetype.")
    if grouping.clustered.sum() < HANDFUL:
        return notes
    notes += [
        f"Drift: {name} is {shift:+.2f} standard deviations from {model.year}."
        for name, shift in zip(grouping.features, model.scale(grouping.sample()[0]).mean(axis=0))
        if abs(shift) > FEATURE_DRIFT
    ]
    shares = np.maximum(grouping.total()[: grouping.k] / grouping.clustered.sum(), 1e-4)
    index = float(((shares - model.shares) * np.log(shares / model.shares)).sum())
    moves = [f"{name} {was:.0%} to {now:.0%}" for name, was, now in zip(grouping.names, model.shares, shares)]
    verdict = "Drift in the shares" if index > SHARE_DRIFT else "Steady shares"
    return [*notes, f"{verdict} (stability index {index:.2f}): {'; '.join(moves)}."]
