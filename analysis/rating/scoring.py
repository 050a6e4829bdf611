"""The rating as it is stored in model.json, and its use on any book."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from analysis.archetypes.capping import Caps, cap_book, cap_year
from analysis.archetypes.grouping import COST, SHORT_HISTORY, Grouping, MemberModel
from analysis.errors import StudyError
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.period import Period
from analysis.inputs.encounters.year import Year
from analysis.rating.breaks import FEWEST_JUDGED, settle
from analysis.rating.price import RatingTable, still_covered
from analysis.rating.score import AGE, RISK_SCORE, SEX, Score
from analysis.rating.services import THIS, Scales, UseAndCost, find_shortfall
from analysis.rating.table import Rows
from analysis.statistics import divide
from schemas.archetypes import ArchetypeSettings
from schemas.fields import fold

# A feature's mean, in the study's standard deviations; and the population stability index of the shares.
FEATURE_DRIFT, SHARE_DRIFT = 0.25, 0.1
# Fewer members than this cannot show run-out or a break, so the study's own allowances apply.
HANDFUL = 100
SCALED_UP = "Use and cost were scaled for the score, to allow for run-out or for an accepted break."


@dataclass(frozen=True)
class StoredRating:
    table: RatingTable
    base_rate: float
    trend: float
    # From the profile year to the next: the growth in unit costs, and in use.
    inflation: float
    use_growth: float
    # For each of the study's years: by service, what made its use and cost whole.
    scales: dict[str, dict[str, list[float]]]
    # Each service's use in January to December, over its average.
    seasons: dict[str, list[float]]
    # The share of the study's members who used each service that carries weight in the price.
    users: dict[str, float]
    members: int

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        table = stored["table"]
        scores = {name: Score.from_dict(table[name]) for name in ("score", "by_age")}
        rebuilt: dict[str, Any] = {"table": RatingTable(**table | scores | {"rows": Rows(**table["rows"])})}
        return cls(**stored | rebuilt)

    def unit_costs(self, model: MemberModel, period: Period) -> float:
        """Over the profile year's: as observed for a year, and at the trend after that."""
        years = years_on(model, period)
        return float(self.inflation ** min(years, 1) * (1 + self.trend) ** max(years - 1, 0))

    def deflated(self, model: MemberModel, year: Year) -> Year:
        ones = np.ones(len(year.counts))
        return Scales(ones, ones / self.unit_costs(model, year.period)).apply(year)

    def place(self, book: Book, year: Year, model: MemberModel) -> tuple[np.ndarray, np.ndarray]:
        """Each member's archetype and score, net of the whole book's growth, which is in the base rate."""
        year = self.deflated(model, year)
        labels = model.assign(model.profiles(year, book.categories), year.months_covered)
        less_growth = np.full(
            len(year.counts), self.use_growth ** -np.clip(years_on(model, year.period), 0, 1)
        )
        everyone = np.arange(len(labels))
        return labels, self.table.score.of_members(
            book, Scales(less_growth, less_growth).apply(year), everyone
        )

    def prices(self, book: Book, model: MemberModel, labels: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        """For the twelve months after the book's year, and a whole year of cover."""
        table, year, short = self.table, book.this_year, labels == len(model.archetypes)
        rows = np.where(short, len(table.rows), table.rows.place(labels, scores))
        relativity = np.append(table.relativities, 0)[rows]
        relativity[short] = table.by_age.of_members(book, year, np.flatnonzero(short)) * table.age_scale
        return pd.DataFrame(
            {
                "tier": np.array([*table.names, SHORT_HISTORY])[rows],
                "relativity": relativity,
                "score": np.where(short, np.nan, scores),
                "price": relativity * self.base_rate * (1 + self.trend) ** years_on(model, year.period),
            }
        )


def years_on(model: MemberModel, period: Period) -> float:
    first = Period.of(model.year).start
    return period.start.year - first.year + (period.start.month - first.month) / 12


def score(stored: dict[str, Any], book: Book, settings: ArchetypeSettings) -> tuple[pd.DataFrame, list[str]]:
    """A row for each member, and notes for the analyst."""
    model, year, notes = MemberModel.from_dict(stored), book.this_year, []
    if year.months_of_data < model.min_months:
        raise StudyError(
            f"No member has {model.min_months:g} months of cover with data in {year.period.label}. "
            "Give year as the first day of the latest twelve months with data, such as 2024-07-01."
        )
    rating = StoredRating.from_dict(stored["price"]) if "price" in stored else None
    if "caps" in stored:
        level = rating.unit_costs(model, year.period) if rating else 1
        year = cap_year(year, Caps(**{name: cap * level for name, cap in stored["caps"].items()}))[0]
    profiles = model.profiles(year, book.categories)
    labels = model.assign(profiles, year.months_covered)
    if rating:
        scales, broken = _allowances(rating, book, settings)
        whole = scales.apply(year)
        later_labels, scores = rating.place(book, whole, model)
        # The profile year's members were clustered as they stood.
        labels = later_labels if years_on(model, year.period) else labels
        rated = rating.prices(book, model, labels, scores)
        notes += [SCALED_UP] * (whole is not year)
        notes.append(f"Prices are for a year of cover in {year.period.next.label}.")
        if broken:
            rated.loc[:] = np.nan
            notes.append(
                f"No prices: there is a break in {', '.join(broken)}. Mend it, or see accept_breaks."
            )
        needed = {term.kind for term in rating.table.score.terms}
        notes += _blank_if_lacking(rated, needed, book, tiered=bool(rating.table.rows.edges))
    elif "rating" in stored:
        rated, notes = _poisson_rating(stored["rating"], book, settings, labels)
    else:
        rated, notes = pd.DataFrame(), ["The study gave no price, so there are no tiers."]
    grouping = Grouping(book, settings, 0, model, profiles, labels)
    ids = book.members.table["member_id"].array
    table = pd.DataFrame({"member_id": ids, "archetype": np.array(grouping.names)[labels]})
    if book.members.cover_from != "assumed":
        table["months_covered"] = year.months_covered
    table = table.join(rated)
    if rating or book.members.cover_from != "assumed":
        table["still_covered"] = still_covered(year) if year.covered.any() else False
    segments = book.members.segments.astype("str").reset_index(drop=True)
    segments = segments.rename(columns={name: f"{name}_segment" for name in table})
    return table.join(segments), _drift_notes(grouping) + notes


def _allowances(rating: StoredRating, book: Book, settings: ArchetypeSettings) -> tuple[Scales, list[str]]:
    """What makes the book's year whole, and the services or segments that have a break in it."""
    year = book.this_year
    known = rating.scales.get(year.period.label, {})
    studied = Scales(
        *np.array([known.get(fold(name), [1.0, 1.0]) for name in book.categories]).reshape(-1, 2).T
    )
    if len(year.cost) < HANDFUL:
        return studied, []
    seasons = np.array([rating.seasons.get(fold(name), [1.0] * 12) for name in book.categories]).reshape(
        -1, 12
    )
    settled = settle(
        cap_book(book).book, settings, np.tile(seasons[:, year.period.month_starts.month - 1], 2)
    )
    own = settled.scales[year.period]
    # The study had a year more to judge run-out by, so its view stands unless this extract differs.
    scales = studied if np.allclose([own.use, own.cost], [studied.use, studied.cost], rtol=0.03) else own
    broken = [
        each.name for each in settled.unsettled if each.months[THIS].any() and not each.months[THIS].all()
    ]
    # A service that is missing all year leaves no trace in the months. A few chosen members may just lack it.
    present = {fold(name) for name, counts in zip(book.categories, year.counts) if counts.any()}
    agreed = present | set(map(fold, settings.accept_breaks))
    if len(year.cost) >= rating.members / 2 or not present <= set(rating.seasons):
        missed = {
            name: share * len(year.cost) for name, share in rating.users.items() if fold(name) not in agreed
        }
        broken += [name for name, users in missed.items() if users >= FEWEST_JUDGED]
    return scales, list(dict.fromkeys(broken))


def _blank_if_lacking(rated: pd.DataFrame, needed: set[str], book: Book, tiered: bool) -> list[str]:
    """One member's blank takes the study's mean, but a column that is not there is a mistake."""
    people = book.members.table
    stated = people.dropna(axis=1, how="all") if len(people) >= HANDFUL else people
    if not (lacking := sorted(needed & {AGE, SEX, RISK_SCORE} - set(stated))):
        return []
    blank = list(rated) if tiered else ["score"]
    rated.loc[:, blank] = np.nan
    return [f"The members have no {' or '.join(lacking)}, so these are blank: {', '.join(blank)}."]


def _poisson_rating(
    stored: dict[str, Any], book: Book, settings: ArchetypeSettings, labels: np.ndarray
) -> tuple[pd.DataFrame, list[str]]:
    """A format 2 model's tiers, which are cut on a Poisson regression."""
    year, people, table, units = book.this_year, book.members.table, UseAndCost.of(book), stored["scales"]
    made_up = find_shortfall(book, table, settings.paid_through).scales(table.exposure, THIS)
    spend = table.cost[:, THIS].sum(axis=1)
    if (made_up != 1).any():
        in_all = np.nan_to_num(divide(spend @ made_up, spend.sum()), nan=1)
        year = Scales(made_up, np.full_like(made_up, in_all)).apply(year)
    months = np.maximum(year.months_covered, 1)
    values = {
        f"ln(1 + cost / {units['cost_unit']:,.12g})": np.log1p(
            year.cost.clip(0) * 12 / months / units["cost_unit"]
        ),
        "Share of months with an encounter": np.minimum(year.active_months / months, 1),
    }
    values |= {
        f"ln(1 + {name} encounters)": np.log1p(n * (12 / months))
        for name, n in zip(book.categories, year.counts)
    }
    if AGE in people:
        decades = (((pd.Timestamp(year.period.end) - people[AGE]).dt.days // 365.25).clip(0, 100) - 40) / 10
        values |= {"Decades of age over 40": decades, "Decades of age over 40, squared": decades**2}
    if SEX in people:
        values |= {f"Sex is {sex}": 1.0 * (people[SEX] == sex) for sex in people[SEX].dropna().unique()}
    if RISK_SCORE in people:
        values[f"Risk score / {units['score_unit']:g}"] = people[RISK_SCORE] / units["score_unit"]
        values["ln(risk score)"] = np.log(people[RISK_SCORE].clip(units["least_score"] or 1))
    columns, terms = {fold(name): each for name, each in values.items()}, stored["formula"]["terms"]
    total = np.full(len(labels), float(stored["formula"]["constant"]))
    for term in terms:
        total += term["coefficient"] * np.nan_to_num(columns.get(fold(term["name"]), 0), nan=term["usual"])
    clustered, edges = labels < stored["k"], stored["edges"]
    rows = (
        labels
        if edges is None
        else np.where(clustered, np.searchsorted(edges, np.exp(total), "right"), len(edges) + 1)
    )
    rated = pd.DataFrame({"tier": stored["tiers"], "relativity": stored["relativities"]}).iloc[rows]
    rated = rated.reset_index(drop=True).assign(score=np.where(clustered, np.exp(total), np.nan))
    lacking = _blank_if_lacking(rated, {term["kind"] for term in terms}, book, tiered=bool(edges))
    return rated, [SCALED_UP] * (year is not book.this_year) + lacking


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
    shares = np.maximum(grouping.sizes[: grouping.k] / grouping.clustered.sum(), 1e-4)
    index = float(((shares - model.shares) * np.log(shares / model.shares)).sum())
    moves = [f"{name} {was:.0%} to {now:.0%}" for name, was, now in zip(grouping.names, model.shares, shares)]
    verdict = "Drift in the shares" if index > SHARE_DRIFT else "Steady shares"
    return [*notes, f"{verdict} (stability index {index:.2f}): {'; '.join(moves)}."]
