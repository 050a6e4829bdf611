"""What are the archetypes, who is in them, and who is counted?"""

from dataclasses import dataclass
from datetime import date
from typing import Annotated

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from analysis.archetypes.grouping import ARCHETYPE, COST, Grouping, by_archetype
from analysis.archetypes.preparation import sample_rows
from analysis.archetypes.structure import OVERLAP
from analysis.inputs.encounters.book import Book
from analysis.inputs.encounters.period import Period
from analysis.inputs.ledger import READ, UNITS, USED
from analysis.results import Answer, Excluded, reconciliation_of
from schemas.archetypes import ArchetypeSettings
from schemas.fields import fold
from schemas.roles import Count, Estimate, Exposure, Label, Money, Private, Public, Table, Uncapped, ratio

# If chance alone would give this many members a service twice, it is no luck that none has.
REPEATS_DUE = 10
# Each band's first age.
AGE_BANDS = {"Under 20": 0, "20 to 44": 20, "45 to 64": 45, "65 to 79": 65, "80 and over": 80}
# A column with more values than this does not hold a sex.
MOST_SEXES = 10
SEX_LETTERS = {"f": "Female", "m": "Male"}
# The most members that the picture of the components draws as points.
DRAWN = 4000
HISTORIES = ["Full year", "Part year", "No cover"]
MOVEMENTS = ["Stayed", "Joined", "Left", "Died", "Never covered"]
# Above this share of the amount read, lines that repeat one figure may well be claim totals.
SUSPECT_REPEATS = 0.02
CLUSTERS = by_archetype(
    "The archetypes, by rising mean cost, and then the short histories",
    member_share=Private("Its share of the members"),
    total_allowed=Uncapped("Its cost in the profile year"),
    mean_allowed=Uncapped("Its cost a member"),
    cost_share=Uncapped("Its share of the cost"),
    largest=Private("Its costliest member's cost"),
    capped_allowed=Money("Its cost, with the largest people's amounts capped"),
    capped_mean=ratio("Its capped cost a member", "capped_allowed", "members"),
    median=Estimate("Its median cost", of="members"),
    with_age=Count("Its members with a date of birth", of="members"),
    mean_age=Estimate("In whole years, on the profile year's first day", of="with_age", step=1),
    covered_members=Count("Its members with any cover", of="members"),
    member_months=Exposure("Their months of cover", of="covered_members", person=12),
    cost_per_member_month=ratio("Its capped cost a month of cover", "capped_allowed", "member_months"),
    uncovered_members=Count("Its members with cost outside their cover", of="members"),
    uncovered_cost=Money("That cost", of="uncovered_members"),
    profile_name=Public("The name that its profile earned"),
    stability=OVERLAP,
    next_covered_members=Count("Its members with any cover in the next year"),
    next_member_months=Private("Their months of cover, in the months that are used"),
    next_total_allowed=Uncapped("Its cost in them"),
    next_mean=Uncapped("That cost a head, if the year is whole"),
    next_mean_so_far=Uncapped("That cost a head, if it is not"),
    next_median=Estimate("Its median cost, if the year is whole", of=("members", "next_covered_members")),
    next_cost_per_year=Estimate("Its cost a year of cover, as priced", of="next_covered_members"),
)
USE = {
    "users": Count("Members for whom it is not zero"),
    "total": Money("Its sum"),
    "maximum": Private("Its largest value"),
    "mean": Estimate("Its mean"),
    "feature": Public("A service, total allowed or active months", of="book_users"),
    "book_users": Count("A service's users in the whole book; else all the members"),
}
FEATURES = USE | {
    "median": Estimate("Its median", of="users"),
    "once_only": Public("Nobody has it twice, so it seems to be a yearly total", of="users"),
    "high": Estimate("Its value at high_percentile", of="users"),
}
PROFILES = USE | {
    "archetype": ARCHETYPE,
    "members": Count("Its members"),
    "z": Estimate("The centre, in standard deviations", of=("members", "users", "book_users"), step=0.1),
}
AGES = {"archetype": ARCHETYPE, "age": Public("The band"), "members": Count("Members")}
SEXES = {"archetype": ARCHETYPE, "sex": Label("As the member list gives it"), "members": Count("Members")}
LABELS = {"member_id": Private("The member"), "archetype": Private("Their archetype")}


@dataclass(frozen=True)
class Groups(Answer):
    high_percentile: Annotated[int, Public("The percentile that stands in for a maximum")]
    capped_total: Annotated[float, Money("The book's capped cost in the profile year")]
    clusters: Annotated[pd.DataFrame, CLUSTERS]
    features: Annotated[pd.DataFrame, Table("The features of a member's profile", FEATURES)]
    profiles: Annotated[pd.DataFrame, Table("Each archetype's use of each feature", PROFILES)]
    age_mix: Annotated[pd.DataFrame, Table("Members by archetype and age", AGES)]
    sex_mix: Annotated[pd.DataFrame, Table("Members by archetype and sex", SEXES, keys="archetype")]
    labels: Annotated[pd.DataFrame, Table("Every member's archetype", LABELS, shown="never")]


def _use(table: np.ndarray, features: list[str]) -> pd.DataFrame:
    use = {"mean": table.mean(axis=0), "maximum": table.max(axis=0), "total": table.sum(axis=0)}
    return pd.DataFrame({"feature": features, **use, "users": np.count_nonzero(table, axis=0)})


def high_percentile(members: int, min_cell: int) -> int:
    """The 99th, or a lower one where too few members lie above that."""
    return int(np.clip(100 * (1 - (min_cell + 1) / members), 50, 99))


def describe_groups(grouping: Grouping, as_read: Book, columns: pd.DataFrame) -> Groups:
    """The `columns` of the table of archetypes come from other questions."""
    table, labels, year = grouping.profiles, grouping.labels, grouping.book.this_year
    percentile = high_percentile(len(table), grouping.min_cell)
    features = _use(table, grouping.features)
    features[["median", "high"]] = [np.percentile(column, [50, percentile]) for column in table.T]
    features["book_users"] = [*features["users"][:COST], len(table), len(table)]
    repeats_due = features["users"] * features["mean"] / 2
    features["once_only"] = (features["maximum"] == 1) & (repeats_due >= REPEATS_DUE)
    profiles = []
    for at, centre in enumerate(grouping.model.centres):
        use = _use(own := table[labels == at], grouping.features)
        use = use.assign(archetype=grouping.names[at], members=len(own), z=centre)
        profiles.append(use.join(features["book_users"]))
    true_cost = pd.Series(as_read.this_year.cost).groupby(labels)
    ages = ages_on(people := as_read.members.table, year.period.start).clip(min=0)
    clusters = grouping.table(
        member_share=grouping.total() / len(labels),
        total_allowed=true_cost.sum(),
        mean_allowed=true_cost.mean(),
        cost_share=true_cost.sum() / true_cost.sum().sum(),
        largest=true_cost.max(),
        capped_allowed=grouping.total(year.cost),
        median=pd.Series(year.cost).groupby(labels).median(),
        with_age=pd.Series(ages).groupby(labels).count(),
        mean_age=pd.Series(ages).groupby(labels).mean(),
        covered_members=grouping.total(year.months_covered > 0).astype(int),
        member_months=grouping.total(year.months_covered),
        uncovered_members=grouping.total(year.uncovered_cost != 0).astype(int),
        uncovered_cost=grouping.total(year.uncovered_cost),
    )
    clusters, total = CLUSTERS.worked(clusters).join(columns), clusters["capped_allowed"].sum()
    mixes = grouping.count_by("age", age_bands(ages)), grouping.count_by("sex", _sexes(grouping))
    named = people[["member_id"]].assign(archetype=grouping.named)
    return Groups(percentile, total, clusters, features, pd.concat(profiles), *mixes, named)


def ages_on(people: pd.DataFrame, day: date) -> np.ndarray:
    """In whole years. It is below zero for a member who is not yet born, and NaN where it is not known."""
    if "birth_date" not in people:
        return np.full(len(people), np.nan)
    born = people["birth_date"].dt
    still_to_come = born.month * 100 + born.day > day.month * 100 + day.day
    return np.asarray(day.year - born.year - still_to_come, float)


def age_bands(ages: np.ndarray) -> pd.Categorical:
    return pd.cut(ages.clip(min=0), [*AGE_BANDS.values(), np.inf], right=False, labels=list(AGE_BANDS))


def sex_name(code: str, settings: ArchetypeSettings) -> str:
    """The word for a value of the sex column. A number means nothing until the study says what it is."""
    names = SEX_LETTERS | {fold(value): name for name, values in settings.sexes.items() for value in values}
    return names.get(fold(code), f"Sex code {code}" if code.isdigit() else code.capitalize())


def _sexes(grouping: Grouping) -> pd.Categorical:
    people = grouping.book.members.table
    codes = pd.Categorical(people["sex"] if "sex" in people else [None] * len(people))
    sexes = pd.Categorical(codes.map(lambda code: sex_name(code, grouping.settings), na_action="ignore"))
    stated = sexes.remove_unused_categories().categories
    return sexes.set_categories(stated if len(stated) <= MOST_SEXES else [])


PLACE = {axis: Estimate(f"The {axis} component", step=0.01) for axis in ("first", "second")}
POINTS = Table("A sample of members", PLACE | {"archetype": ARCHETYPE}, shown="individuals")
TILES = Table(
    "Members counted on a grid",
    {name: Public(f"The tile's {name}", of="members") for name in (*PLACE, "width", "height")}
    | {"members": Count("Its members"), "archetype": Public("Their commonest archetype", of="members")},
)


@dataclass(frozen=True)
class Projection(Answer):
    first_share: Annotated[float, Estimate("The first component's share of the variance", step=0.01)]
    second_share: Annotated[float, Estimate("The second's", step=0.01)]
    components: Annotated[pd.DataFrame, POINTS]
    component_density: Annotated[pd.DataFrame, TILES]
    component_centres: Annotated[pd.DataFrame, by_archetype("Each archetype's centre", **PLACE)]


def project(grouping: Grouping) -> Projection:
    """The site may draw no member, so they are also counted on tiles, which are wider in a small book."""
    (table, labels), names = grouping.sample(), np.array(grouping.names)
    pca = PCA(2, svd_solver="covariance_eigh")
    place = pca.fit_transform(grouping.model.scale(table))
    width = np.maximum(4 * place.std(axis=0), 1e-3) / np.clip(np.sqrt(len(place) / 20), 4, 24)
    middles = pd.DataFrame((np.floor(place / width) + 0.5) * width, columns=list(PLACE))
    counts = middles.assign(label=labels).groupby([*PLACE, "label"]).size().unstack(fill_value=0)
    tiles = counts[[]].assign(width=width[0], height=width[1], members=counts.sum(axis=1))
    tiles = tiles.assign(archetype=names[counts.idxmax(axis=1)]).rename_axis(columns=None).reset_index()
    rows = sample_rows(len(place), DRAWN, grouping.settings.seed)
    drawn = pd.DataFrame(place[rows], columns=list(PLACE)).assign(archetype=names[labels[rows]])
    first, second = pca.transform(np.array(grouping.model.centres)).T
    centres = grouping.archetype_table(first=first, second=second)
    first_share, second_share = pca.explained_variance_ratio_
    return Projection(first_share, second_share, drawn, tiles, centres)


HISTORY = {"archetype": ARCHETYPE, "history": Public("Cover in the year"), "members": Count("Members")}
MOVEMENT = {
    "movement": Label("What happened to their cover"),
    "members": Count("Members"),
    "member_months": Exposure("Months of cover in the profile year", person=12),
    "next_member_months": Exposure("And in the next", person=12),
    "total_allowed": Private("Cost in the profile year"),
    "next_total_allowed": Private("And in the next"),
}


@dataclass(frozen=True)
class Membership(Answer):
    year: Annotated[int | str, Public("The profile year, or its first day")]
    first_day: Annotated[str, Public("The first day of the first month used, back-tests included")]
    last_day: Annotated[str, Public("The last day of the last")]
    members: Annotated[int, Count("Listed members")]
    months_needed: Annotated[float, Public("The cover that a member needs in order to be clustered")]
    short_histories: Annotated[int, Count("Members with less")]
    encounters: Annotated[int, Count("Their encounters in the profile year")]
    total_allowed: Annotated[float, Uncapped("The cost of those")]
    members_without_encounters: Annotated[int, Count("Members with none in the profile year")]
    members_with_negative_total: Annotated[int, Count("Members whose refunds exceed their costs")]
    cover_from: Annotated[str, Public("What cover is known from: spans, years, deaths or assumed")]
    next_cover_assumed: Annotated[bool, Public("Enrolment stops at the profile year")]
    missing_months: Annotated[list[list[int]], Public("The months that each of the two years lacks")]
    history: Annotated[pd.DataFrame, Table("Members by archetype and cover", HISTORY)]
    movement: Annotated[pd.DataFrame, Table("Joiners, leavers and deaths", MOVEMENT)]


@dataclass(frozen=True)
class Reading(Answer):
    summed_repeats: Annotated[float, Private("What was added up from amounts repeated on every line")]
    may_be_overstated: Annotated[bool, Public("That is much of the amount read")]
    reconciliation: Annotated[pd.DataFrame, reconciliation_of(Uncapped("Allowed amount"))]
    excluded: Excluded


def _movements(book: Book) -> np.ndarray:
    """Each member's place in MOVEMENTS, up to the last month with data."""
    this, following = book.this_year, book.next_year
    horizon = 12 + max(set(range(13)) - set(following.missing_months))
    before = this.months_enrolled
    after = following.months_enrolled if horizon > 12 else before
    deaths = book.members.table.get("death_date", pd.Series(pd.NaT, book.members.table.index))
    died = deaths < pd.Timestamp(this.period.start) + pd.DateOffset(months=horizon)
    if book.members.cover_from == "years":
        # Without dates, fewer months than the year before is the only sign of leaving.
        left, joined = after < before, before < after
    else:
        # A span file often stops at the date of the extract, so "the end" is the last month anyone has.
        covered = np.hstack([this.enrolled, following.enrolled])[:, :horizon]
        left, joined = ~covered[:, np.flatnonzero(covered.any(axis=0))[-1]], ~covered[:, 0]
    fates = {"Died": died, "Never covered": before + after == 0, "Left": left, "Joined": joined}
    return np.select(list(fates.values()), list(map(MOVEMENTS.index, fates)), MOVEMENTS.index("Stayed"))


def count_members(grouping: Grouping, book: Book) -> Membership:
    """`book` is as it was read, so the totals are the true ones."""
    ledger = book.ledgers["encounters"]
    this, following, fates = book.this_year, book.next_year, _movements(book)
    movement = pd.DataFrame({"movement": MOVEMENTS, "members": np.bincount(fates, minlength=len(MOVEMENTS))})
    for prefix, year in {"": this, "next_": following}.items():
        movement[f"{prefix}member_months"] = np.bincount(fates, year.months_covered, len(MOVEMENTS))
        movement[f"{prefix}total_allowed"] = np.bincount(fates, year.cost, len(MOVEMENTS))
    history = (this.months_covered < this.months_of_data).astype(int) + (this.months_covered == 0)
    starts = Period(this.period.start, 24).month_starts
    missing = this.missing_months + [12 + month for month in following.missing_months]
    with_data = [month for month in range(24) if month + 1 not in missing]
    return Membership(
        year=this.period.setting,
        first_day=str(book.earlier[0].period.start if book.earlier else starts[with_data[0]].date()),
        last_day=str((starts[with_data[-1]] + pd.DateOffset(months=1, days=-1)).date()),
        members=len(this.cost),
        months_needed=grouping.model.min_months,
        short_histories=(~grouping.clustered).sum(),
        encounters=ledger.rows[USED],
        total_allowed=ledger.quantity[USED] / UNITS,
        members_without_encounters=(this.active_months == 0).sum(),
        members_with_negative_total=(this.cost < 0).sum(),
        cover_from=book.members.cover_from,
        next_cover_assumed=book.members.next_cover_assumed,
        missing_months=[this.missing_months, following.missing_months],
        history=grouping.count_by("history", pd.Categorical.from_codes(history, HISTORIES)),
        movement=movement,
    )


def account_for_rows(book: Book) -> Reading:
    ledger = book.ledgers["encounters"]
    suspect = book.summed_repeats > SUSPECT_REPEATS * ledger.quantity[READ] / UNITS
    excluded = pd.concat([each.excluded_rows() for each in book.ledgers.values()])
    return Reading(book.summed_repeats, suspect, ledger.reconciliation(UNITS), excluded)
