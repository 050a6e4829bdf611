"""From claim lines to encounters, by the rules on copies, versions and reversals."""

from collections import Counter

import numpy as np
import pandas as pd

from analysis.errors import StudyError
from analysis.inputs.files.part import Part
from analysis.inputs.ledger import UNITS, Ledger, exact_sum
from analysis.inputs.rows import reject_rows
from analysis.inputs.values import hash_ids
from schemas.fields import fold

FURTHER_LINES = "Further lines of a claim, whose amounts are in its total below"
REPEATED_TOTALS = "Lines that only repeat their claim's total, which counts once"
REVERSED, REPLACED = "Reversed in full", "Replaced by a later version"
_REMEDY = (
    "If these are lines of one claim, set line_amounts: sum (each line has its own amount) "
    "or once (the claim's total is repeated on every line). If they are versions of it, map version."
)
LOOKS_LIKE_LINES = f"is on several rows that differ. {_REMEDY}"
_COPY = f"repeats an earlier row. To keep one copy, set on_invalid: exclude. {_REMEDY}"
_COPY_OF_FILE = (
    "repeats an earlier row. The copy is in another file: remove the overlap between the extracts, "
    "or keep one copy with on_invalid: exclude."
)
_NOT_ONE_AMOUNT = (
    "differs between the lines of one encounter. line_amounts: once needs one amount a claim, and a "
    "reversal on as many lines as its bill; use where to read other claims with line_amounts: sum."
)
_COPY_OF_LINE = (
    "repeats an earlier line, with the same line_number. To keep one copy, set on_invalid: exclude."
)
_NUMBER_TWICE = (
    "has different lines with one line_number. If they are versions of the claim, map version. "
    "If the column means something else, set ignore: [line_number]."
)
_FACTS = ["service_date", "units", "version", "line_number", "part", "row"]
_SAME_LINE = ["claim", "service_date", "kind", "size"]
# Of a month's claims whose lines differ in amount: the share, and the number, that may have every line twice.
_DOUBLED_SHARE, _DOUBLED_CLAIMS = 0.25, 10
_ROW_BITS = 40
# A row for each encounter; and for each payment, which names its `encounter` by position, if any are dated.
Encounters = tuple[pd.DataFrame, pd.DataFrame | None]


def changes(values: pd.Series) -> np.ndarray:
    """Which values differ from the one above. The first does."""
    array = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    return np.append(True, array[1:] != array[:-1])[: len(values)]


def is_numbered(lines: pd.DataFrame) -> np.ndarray:
    return np.isfinite(np.broadcast_to(lines.get("line_number", np.nan), len(lines)))


def _any_in(group: np.ndarray, flags: np.ndarray) -> np.ndarray:
    return np.isin(group, group[flags], kind="table") if flags.any() else flags


class Claims:
    """The lines of one key must stand together. Most claims need no rule, so each rule picks out its own."""

    def __init__(self, lines: pd.DataFrame, parts: list[Part], ledger: Ledger) -> None:
        self.lines, self.parts, self.ledger = lines.reset_index(drop=True), parts, ledger
        self.units, self.part = lines["units"].to_numpy(), lines["part"].to_numpy()
        self.follows = ~changes(lines["key"])
        self.run = np.cumsum(~self.follows) - 1
        self.claim = self.run.copy()
        self.count = len(lines) - np.count_nonzero(self.follows)
        self.standing = np.ones(len(lines), bool)
        # Lines that were valid, and that a reversal or a later version undid.
        self.undone = np.zeros(len(lines), bool)

    def under(self, line_amounts: str | None) -> np.ndarray:
        """Which lines are read with this setting."""
        return np.array([part.source.line_amounts == line_amounts for part in self.parts]).take(self.part)

    def varies(self, column: str) -> np.ndarray:
        """Flags the lines of each key that has two values in this column, even if it is several claims."""
        return _any_in(self.run, self.follows & changes(self.lines[column]))

    def any(self, flags: np.ndarray) -> np.ndarray:
        """Which lines belong to a claim that has a flagged line."""
        return _any_in(self.claim, flags)

    def having(self, flags: np.ndarray) -> pd.DataFrame:
        """Those claims' standing lines, without their text. `kind` is the category, however it is spelt."""
        rows = np.flatnonzero(self.any(flags) & self.standing)
        labels = self.lines["service_category"].array
        kinds = np.unique([fold(label) for label in labels.categories], return_inverse=True)[1]
        facts = self.lines.columns.intersection(_FACTS)
        lines = {name: self.lines[name].to_numpy()[rows] for name in facts}
        lines |= {"claim": self.claim[rows], "kind": kinds[labels.codes[rows]], "size": abs(self.units[rows])}
        return pd.DataFrame(lines, rows, copy=False)

    def undo(self, rows: pd.Index, fate: str) -> None:
        self.ledger.count(fate, self.lines.take(rows))
        self.standing[rows], self.undone[rows] = False, True

    def reject(self, flags: pd.Series, column: str, reason: str) -> None:
        if flags.any():
            lines = self.lines.take(flags.index[flags])
            lines["allowed"] = (lines["units"] / UNITS).where(lines["units"] != 0)
            reject_rows(self.ledger, self.parts, lines, column, reason)
            self.standing[lines.index] = False


def as_encounters(lines: pd.DataFrame, parts: list[Part], ledger: Ledger) -> Encounters:
    """Invalid, undone and merged lines go to the ledger. The order of the rules matters."""
    if changes(lines["key"]).all() and not np.any(lines.get("blank", False)):
        paid = "paid_date" in lines
        return lines, lines[["paid_date", "units"]].assign(encounter=np.arange(len(lines))) if paid else None
    claims = Claims(lines, parts, ledger)
    _tell_apart(claims)
    _reject_copies_from_other_files(claims)
    if "version" in lines:
        _keep_highest_version(claims)
    if "blank" in lines:
        _reject_blank_claims(claims)
    if (claims.units < 0).any():
        _reject_uneven_reversals(claims)
        _cancel_reversals(claims)
    _reject_unexplained_lines(claims)
    _reject_repeated_numbers(claims)
    _reject_differing_totals(claims)
    return _merge(claims)


def _paired_off(rows: pd.DataFrame, keys: list[str]) -> pd.Series:
    """Flags as many charges as reversals among rows that agree in `keys`, the earliest first."""
    group, negative = rows.groupby(keys, sort=False).ngroup().to_numpy(), rows["units"].to_numpy() < 0
    reversals = np.bincount(group[negative], minlength=len(rows))
    pairs = np.minimum(reversals, np.bincount(group[~negative], minlength=len(rows)))
    return rows.groupby(group * 2 + negative, sort=False).cumcount() < pairs[group]


def own_id_reversals(encounters: pd.DataFrame) -> pd.DataFrame:
    """A negative encounter cancels one of the same member, day, category and amount. Returns both."""
    units = encounters["units"].to_numpy()
    if not (units < 0).any():
        return encounters[:0]
    # Few rows share a negative's member and amount, and only they need be sorted.
    alike = pd.Series(encounters["member"].to_numpy(np.int64) << 40 ^ np.abs(units), encounters.index)
    near = encounters[alike.isin(alike[units < 0])].sort_values(list(encounters))
    return near[_paired_off(near.assign(size=near["units"].abs()), ["member", "day", "category", "size"])]


def _each(lines: pd.DataFrame, values: pd.Series, how: str, keys: str | list[str] = "claim") -> pd.Series:
    """A total of the values for each line's claim, or other group."""
    return values.groupby([lines[key] for key in np.atleast_1d(keys)], sort=False).transform(how)


def _tell_apart(claims: Claims) -> None:
    """Lines with one key may have two ids, two members, or come from sources that number independently."""
    entries = np.array([part.entry for part in claims.parts])
    other_entry = np.append(False, np.diff(entries[claims.part]) != 0) if entries.any() else False
    mixed = claims.varies("encounter_id") | claims.varies("member_id") | claims.follows & other_entry
    if not mixed.any():
        return
    lines = claims.having(mixed).join(claims.lines[["encounter_id", "member_id"]])
    lines["entry"] = entries[lines["part"]]
    lines["claim"] = lines.groupby(["encounter_id", "member_id"]).ngroup()
    separate = _each(lines, lines["kind"], "nunique") > 1
    if "version" in lines:
        # A restatement may come from a source of its own, and change the category.
        lowest, highest = _each(lines, lines["version"], "min"), _each(lines, lines["version"], "max")
        separate &= (lowest == highest) | np.isinf(lowest)
    claim = lines.groupby(["claim", lines["entry"].where(separate, -1)]).ngroup()
    claims.claim[lines.index] = claims.count + claim
    claims.count += claim.max() + 1
    shared = _each(lines, lines["member_id"], "nunique", ["encounter_id", "entry"]) > 1
    claims.reject(shared, "encounter_id", "is used for more than one member")


def _reject_copies_from_other_files(claims: Claims) -> None:
    """A line that an earlier file also has is a copy, unless it was reversed first and so is a new bill."""
    if not (several := claims.varies("part")).any():
        return
    lines = claims.having(several)
    lines["load"] = np.array([part.load for part in claims.parts])[lines["part"]]
    same = [*_SAME_LINE, *lines.columns.intersection(["version"])]
    # Files that both number their lines can tell equal lines apart.
    if is_numbered(lines).any():
        lines["number"] = lines["line_number"].where(_each(lines, np.isfinite(lines["line_number"]), "all"))
        same.append("number")
    lines["line"] = lines.groupby(same, dropna=False, sort=False).ngroup()
    lines = lines[lines["line"].duplicated(keep=False)].sort_values(["load", "part", "row", "units"])
    lines["negative"] = negative = lines["units"] < 0
    so_far = lines.groupby(["line", "negative"]).cumcount()
    in_earlier_files = so_far - lines.groupby(["line", "negative", "load"]).cumcount()
    reversals = _each(lines, negative, "cumsum", "line")
    unwanted = reversals > _each(lines, ~negative, "sum", "line")
    copies = np.where(negative, (in_earlier_files > 0) & unwanted, in_earlier_files > reversals)
    # A line with no amount has no reversal to tell by.
    copies &= (lines["units"] != 0) | ~claims.any(claims.units < 0)[lines.index]
    claims.reject(pd.Series(copies, lines.index), "encounter_id", _COPY_OF_FILE)


def _keep_highest_version(claims: Claims) -> None:
    lines = claims.having(claims.varies("version"))
    units, version = lines["units"], lines["version"]
    latest = version == _each(lines, version, "max")
    previous = ~latest & (version == _each(lines, version.mask(latest), "max"))
    # A version may open by reversing the one before. That is gone, and must not be taken off twice.
    voids = _each(lines, units * (latest | previous), "sum") == 0
    reversal = units.clip(upper=0) * latest + units.clip(lower=0) * previous
    reverses = (_each(lines, reversal, "sum") == 0) & (units < 0)
    negative = _each(lines, units * latest, "sum") < 0
    claims.undo(lines.index[~latest | reverses | voids & negative], REPLACED)


def _reject_blank_claims(claims: Claims) -> None:
    """A blank beside an amount adds nothing, but a claim needs an amount somewhere."""
    if (blank := claims.lines["blank"].to_numpy() & claims.standing).any():
        claims.reject(pd.Series(blank & ~claims.any(claims.standing & ~blank)), "allowed", "is blank")


def _reject_uneven_reversals(claims: Claims) -> None:
    """Where lines repeat the total, three lines of 30 and one of -30 could be 30 or nothing."""
    if not (reversals := (claims.units < 0) & claims.under("once")).any():
        return
    lines = claims.having(reversals)
    signs = np.sign(lines["units"])
    both = _each(lines, signs, "nunique", ["claim", "size"]) > 1
    uneven = both & (_each(lines, signs, "sum", ["claim", "size"]) != 0)
    claims.reject(_each(lines, uneven, "any"), "allowed", _NOT_ONE_AMOUNT)


def _cancel_reversals(claims: Claims) -> None:
    """Reversals go with what they reverse: the same line, else a day's lines, else a line of that amount."""
    lines = claims.having((claims.units < 0) & claims.standing)
    lines = lines[lines["claim"].duplicated(keep=False)].sort_values(["service_date", "kind", "part", "row"])
    same = [*_SAME_LINE, *lines.columns.intersection(["line_number"])]
    paired = _paired_off(lines, same)
    again = ~paired & (lines["units"] < 0) & _each(lines, paired, "any", same)
    again &= claims.under(None)[lines.index] | claims.under("sum")[lines.index] & is_numbered(lines)
    claims.reject(again, "encounter_id", _COPY)
    lines, left = lines[~again], lines[~again & ~paired]
    if "line_number" in lines:
        left = left[~_paired_off(left, _SAME_LINE)]
    summed = pd.Series(~claims.under("once"))
    day_nets_off = _each(left, left["units"], "sum", ["claim", "service_date"]) == 0
    left = left[~(day_nets_off & summed[left.index])]
    left = left[~_paired_off(left, ["claim", "size"])]
    left = left[_each(left, left["units"].where(summed[left.index], left["size"]), "sum") != 0]
    claims.undo(lines.index.difference(left.index), REVERSED)
    # What is left of a reversal, or of the bill that it reversed, does not date the encounter.
    billed = _each(left, left["service_date"].where(left["units"] > 0), "min").dropna()
    claims.lines.loc[billed.index, "service_date"] = billed


def _reject_unexplained_lines(claims: Claims) -> None:
    """Without line_amounts, an id may have one bill, with refunds against it."""
    if (unexplained := claims.under(None)).any():
        lines = claims.having(_any_in(claims.run, claims.follows) & unexplained).sort_values(["part", "row"])
        lines["alone"] = alone = unexplained[lines.index]
        copies = lines.duplicated(["claim", "alone", "service_date", "kind", "units"]) & alone
        bills = _each(lines, ~copies & (lines["units"] >= 0), "sum")
        claims.reject(copies, "encounter_id", _COPY)
        claims.reject(~copies & alone & (bills > 1), "encounter_id", LOOKS_LIKE_LINES)


def _reject_repeated_numbers(claims: Claims) -> None:
    """So may a line number, once reversals have cancelled. Only a sum would be changed by a repeat."""
    if (summed := claims.under("sum") & is_numbered(claims.lines)).any():
        # Lines nearly always come in order, and numbers that rise cannot repeat.
        falls = claims.follows & ~(claims.lines["line_number"].diff() > 0).to_numpy()
        lines, keys = claims.having(_any_in(claims.run, falls) & summed), ["claim", "line_number"]
        lines = lines[summed[lines.index] & lines.duplicated(keys, keep=False)].sort_values(["part", "row"])
        copies = lines.duplicated([*keys, "service_date", "kind", "units"])
        bills = _each(lines, ~copies & (lines["units"] > 0), "sum", keys)
        claims.reject(copies, "encounter_id", _COPY_OF_LINE)
        claims.reject(~copies & (bills > 1), "encounter_id", _NUMBER_TWICE)


def _reject_differing_totals(claims: Claims) -> None:
    """A claim is read with `once` if any of its lines is, so another source's lines must agree too."""
    if not (once := claims.any(claims.under("once") & claims.standing)).any():
        return
    units, one_charge = claims.units * claims.standing, np.zeros(claims.count, np.int64)
    one_charge[claims.claim[units > 0]] = units[units > 0]
    lines = claims.having(once & (units != 0) & (units != one_charge[claims.claim]))
    lines["sign"] = np.sign(lines["units"])
    differs = _each(lines, lines["units"], "nunique", ["claim", "sign"]) > 1
    both = (_each(lines, lines["sign"], "min") < 0) & (_each(lines, lines["sign"], "max") > 0)
    uneven = both & (_each(lines, lines["sign"], "sum") != 0)
    claims.reject(_each(lines, differs | uneven, "any"), "allowed", _NOT_ONE_AMOUNT)


def _merge(claims: Claims) -> Encounters:
    """The earliest date, the category of the largest line, and the net amount."""
    lines, claim, ledger = claims.lines, claims.claim, claims.ledger
    once = claims.any(claims.under("once") & claims.standing)
    if "paid_date" in lines:
        lines = lines.assign(paid_date=_first_payments(claims, once))
    if not claims.standing.all() or claims.count > np.count_nonzero(~claims.follows):
        lines = lines.drop(columns=["encounter_id", "key"])[claims.standing]
        once, claim = once[claims.standing], claim[claims.standing]
        # Numbered afresh, with no gaps.
        claim = np.cumsum(np.bincount(claim) > 0)[claim] - 1
    line = np.empty(claim.max(initial=-1) + 1, int)
    line[claim] = np.arange(len(claim))

    def each(how: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Combines each claim's values, as by their sum or the least. `line` is any one line of each."""
        result = np.zeros(len(line), values.dtype) if how.identity == 0 else values[line]
        how.at(result, claim, values)
        return result

    units = lines["units"].to_numpy()
    low, high, total = each(np.minimum, units), each(np.maximum, units), each(np.add, units)
    net = np.where(once[line], np.maximum(high, 0) + np.minimum(low, 0), total)
    sizes, repeated = np.bincount(claim), total != net
    members = lines["member_id"].array.take(line)
    people = hash_ids(members)
    for fate, chosen in ((REPEATED_TOTALS, repeated), (FURTHER_LINES, ~repeated & (sizes > 1))):
        ledger.add(fate, int((sizes - 1) @ chosen), exact_sum((total - net)[chosen]), people[chosen])
    ledger.summed_repeats += exact_sum((net - high) * (low == high))
    first_day = each(np.minimum, lines["service_date"].to_numpy().view(np.int64)).view("M8[s]")
    itemised = (low != high) & ~once[line] & ~is_numbered(lines)[line]
    # Equal amounts cancel in pairs under "exclusive or".
    doubled = itemised & (each(np.bitwise_xor, units) == 0)
    ledger.itemised += _by_month(first_day[itemised])
    ledger.doubled += _by_month(first_day[doubled])
    labels = lines["service_category"].array
    labels = labels.reorder_categories(sorted(labels.categories))
    # A reversal under its own id must come to the same category as its bill.
    largest = units == np.where(high > 0, high, low)[claim]
    # Messages point to the last line.
    place = each(np.maximum, lines["part"].to_numpy(int) << _ROW_BITS | lines["row"].to_numpy())
    category = pd.Categorical.from_codes(each(np.maximum, labels.codes * largest), dtype=labels.dtype)
    table = {"member_id": members, "service_date": first_day, "service_category": category, "units": net}
    table |= {"part": place >> _ROW_BITS, "row": place & 2**_ROW_BITS - 1}
    payments = None
    if "paid_date" in lines:
        paid = units * ~once
        paid[line] += net * once[line]
        # As a number, a blank date is the lowest.
        table["paid_date"] = each(np.maximum, lines["paid_date"].to_numpy().view(np.int64)).view("M8[s]")
        payments = lines[["paid_date"]].assign(units=paid, encounter=claim)
    return pd.DataFrame(table, copy=False), payments


def _first_payments(claims: Claims, once: np.ndarray) -> pd.Series:
    """A claim that was billed again dates from its first payment, or it would look slow to arrive."""
    paid = claims.lines["paid_date"]
    rows = (once | claims.any(claims.undone)) & (claims.standing | claims.undone)
    return paid.mask(rows, paid[rows].groupby(claims.claim[rows]).transform("min")) if rows.any() else paid


def _by_month(dates: np.ndarray) -> Counter[str]:
    days = pd.Series(dates).value_counts()
    return Counter(days.groupby(days.index.to_numpy("datetime64[M]").astype(str)).sum().to_dict())


def refuse_double_loads(ledger: Ledger) -> None:
    """One claim can have each of its lines twice, as a return trip does. Much of a month's claims cannot."""
    most = {month: max(_DOUBLED_CLAIMS, _DOUBLED_SHARE * count) for month, count in ledger.itemised.items()}
    if months := [month for month in sorted(most) if ledger.doubled[month] > most[month]]:
        raise StudyError(
            f"encounters: {sum(ledger.doubled[month] for month in months):,} claims dated in "
            f"{' to '.join(sorted({months[0], months[-1]}))} have every line twice, so they look loaded "
            "twice. Remove the second load from the file, leave it out with where, or map line_number."
        )
