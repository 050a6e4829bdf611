"""The rules for rows that share an encounter id: copies, versions and reversals."""

import numpy as np
import pandas as pd

from analysis.inputs.ledger import UNITS, Ledger
from analysis.inputs.rows import reject_rows
from analysis.inputs.values.plan import Plan
from schemas.fields import fold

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
_SAME_LINE = ["claim", "service_date", "kind", "size"]


def changes(values: pd.Series) -> np.ndarray:
    """Which values differ from the one above. The first does."""
    array = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    return np.append(True, array[1:] != array[:-1])[: len(values)]


def is_numbered(lines: pd.DataFrame) -> np.ndarray:
    return (
        np.isfinite(lines["line_number"].to_numpy()) if "line_number" in lines else np.zeros(len(lines), bool)
    )


def _any_in(group: np.ndarray, flags: np.ndarray) -> np.ndarray:
    return np.isin(group, group[flags], kind="table") if flags.any() else flags


class Claims:
    """The lines of one key must stand together. Most claims need no rule, so each rule picks out its own."""

    def __init__(self, lines: pd.DataFrame, plans: list[Plan], ledger: Ledger) -> None:
        self.lines, self.plans, self.ledger = lines.reset_index(drop=True), plans, ledger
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
        return np.array([plan.source.line_amounts == line_amounts for plan in self.plans]).take(self.part)

    def varies(self, column: str) -> np.ndarray:
        """Flags the lines of each key that has two values in this column, even if it is several claims."""
        return _any_in(self.run, self.follows & changes(self.lines[column]))

    def any(self, flags: np.ndarray) -> np.ndarray:
        """Which lines belong to a claim that has a flagged line."""
        return _any_in(self.claim, flags)

    def having(self, flags: np.ndarray) -> pd.DataFrame:
        """The standing lines of those claims. `kind` is the category, whatever its spelling."""
        rows = np.flatnonzero(self.any(flags) & self.standing)
        lines = self.lines.take(rows)
        codes, labels = pd.factorize(lines["service_category"])
        kinds = np.unique([fold(label) for label in labels], return_inverse=True)[1]
        return lines.assign(claim=self.claim[rows], kind=kinds[codes], size=np.abs(self.units[rows]))

    def renumber(self, rows: pd.Index, claims: np.ndarray) -> None:
        self.claim[rows] = self.count + claims
        self.count += claims.max() + 1

    def undo(self, rows: pd.Index, fate: str) -> None:
        self.ledger.count(fate, self.lines.take(rows))
        self.standing[rows], self.undone[rows] = False, True

    def reject(self, lines: pd.DataFrame, column: str, reason: str) -> None:
        lines = lines.assign(allowed=(lines["units"] / UNITS).where(lines["units"] != 0))
        reject_rows(self.ledger, self.plans, lines, column, reason)
        self.standing[lines.index] = False


def settle(claims: Claims) -> None:
    """Leaves standing the lines that make up each encounter. The order of the rules matters."""
    _tell_apart(claims)
    _reject_copies_from_other_files(claims)
    if "version" in claims.lines:
        _keep_highest_version(claims)
    if "blank" in claims.lines:
        _reject_blank_claims(claims)
    if (claims.units < 0).any():
        _reject_uneven_reversals(claims)
        _cancel_reversals(claims)
    _reject_unexplained_lines(claims)
    if "line_number" in claims.lines:
        _reject_repeated_numbers(claims)
    _reject_differing_totals(claims)


def paired_off(rows: pd.DataFrame, keys: list[str]) -> pd.Series:
    """Flags as many charges as reversals among rows that agree in `keys`, the earliest first."""
    group, negative = rows.groupby(keys, sort=False).ngroup().to_numpy(), rows["units"].to_numpy() < 0
    reversals = np.bincount(group[negative], minlength=len(rows))
    pairs = np.minimum(reversals, np.bincount(group[~negative], minlength=len(rows)))
    return rows.groupby(group * 2 + negative, sort=False).cumcount() < pairs[group]


def _each(
    lines: pd.DataFrame, values: pd.Series | np.ndarray, how: str, keys: str | list[str] = "claim"
) -> pd.Series:
    """A total of the values for each line's claim, or other group."""
    return lines.assign(value=values).groupby(keys, sort=False)["value"].transform(how)


def _tell_apart(claims: Claims) -> None:
    """Lines with one key may have two ids, two members, or come from sources that number independently."""
    entries = np.array([plan.entry for plan in claims.plans])
    other_entry = np.append(False, np.diff(entries[claims.part]) != 0) if entries.any() else False
    mixed = claims.varies("encounter_id") | claims.varies("member_id") | claims.follows & other_entry
    if not mixed.any():
        return
    lines = claims.having(mixed)
    lines["entry"], lines["claim"] = (
        entries[lines["part"]],
        lines.groupby(["encounter_id", "member_id"]).ngroup(),
    )
    separate = _each(lines, lines["kind"], "nunique") > 1
    if "version" in lines:
        # A restatement may come from a source of its own, and change the category.
        lowest, highest = _each(lines, lines["version"], "min"), _each(lines, lines["version"], "max")
        separate &= (lowest == highest) | np.isinf(lowest)
    claim = lines.groupby(["claim", lines["entry"].where(separate, -1)]).ngroup()
    claims.renumber(lines.index, claim.to_numpy())
    shared = _each(lines, lines["member_id"], "nunique", ["encounter_id", "entry"]) > 1
    claims.reject(lines[shared], "encounter_id", "is used for more than one member")


def _reject_copies_from_other_files(claims: Claims) -> None:
    """A line that an earlier file also has is a copy, unless it was reversed first and so is a new bill."""
    if not (several := claims.varies("part")).any():
        return
    lines = claims.having(several)
    lines["load"] = np.array([plan.load for plan in claims.plans])[lines["part"]]
    same = [*_SAME_LINE, *lines.columns.intersection(["version"])]
    # Files that both number their lines can tell equal lines apart.
    if "line_number" in lines and is_numbered(lines).any():
        lines["number"] = lines["line_number"].where(_each(lines, is_numbered(lines), "all"))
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
    claims.reject(lines[copies], "encounter_id", _COPY_OF_FILE)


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
    blank = claims.lines["blank"].to_numpy() & claims.standing
    if blank.any():
        claims.reject(claims.lines[blank & ~claims.any(claims.standing & ~blank)], "allowed", "is blank")


def _reject_uneven_reversals(claims: Claims) -> None:
    """Where lines repeat the total, three lines of 30 and one of -30 could be 30 or nothing."""
    if not (reversals := (claims.units < 0) & claims.under("once")).any():
        return
    lines = claims.having(reversals)
    signs = np.sign(lines["units"])
    both = _each(lines, signs, "nunique", ["claim", "size"]) > 1
    uneven = both & (_each(lines, signs, "sum", ["claim", "size"]) != 0)
    claims.reject(lines[_each(lines, uneven, "any")], "allowed", _NOT_ONE_AMOUNT)


def _cancel_reversals(claims: Claims) -> None:
    """Reversals go with what they reverse: the same line, else a day's lines, else a line of that amount."""
    lines = claims.having((claims.units < 0) & claims.standing)
    lines = lines[lines["claim"].duplicated(keep=False)].sort_values(["service_date", "kind", "part", "row"])
    same = [*_SAME_LINE, *lines.columns.intersection(["line_number"])]
    paired = paired_off(lines, same)
    again = ~paired & (lines["units"] < 0) & _each(lines, paired, "any", same)
    again &= claims.under(None)[lines.index] | claims.under("sum")[lines.index] & is_numbered(lines)
    claims.reject(lines[again], "encounter_id", _COPY)
    lines, left = lines[~again], lines[~again & ~paired]
    if "line_number" in lines:
        left = left[~paired_off(left, _SAME_LINE)]
    summed = pd.Series(~claims.under("once"))
    day_nets_off = _each(left, left["units"], "sum", ["claim", "service_date"]) == 0
    left = left[~(day_nets_off & summed[left.index])]
    left = left[~paired_off(left, ["claim", "size"])]
    left = left[_each(left, left["units"].where(summed[left.index], left["size"]), "sum") != 0]
    claims.undo(lines.index.difference(left.index), REVERSED)
    # What is left of a reversal, or of the bill that it reversed, does not date the encounter.
    billed = _each(left, left["service_date"].where(left["units"] > 0), "min").dropna()
    claims.lines.loc[billed.index, "service_date"] = billed


def _reject_unexplained_lines(claims: Claims) -> None:
    """Without line_amounts, an id may have one bill, with refunds against it."""
    if not (several := claims.follows & claims.under(None)).any():
        return
    lines = claims.having(several)
    lines = lines[claims.under(None)[lines.index]].sort_values(["part", "row"])
    copies = lines.duplicated(["claim", "service_date", "kind", "units"])
    claims.reject(lines[copies], "encounter_id", _COPY)
    bills = np.bincount(claims.claim[claims.standing & (claims.units >= 0)], minlength=claims.count)
    claims.reject(lines[~copies & (bills[lines["claim"]] > 1)], "encounter_id", LOOKS_LIKE_LINES)


def _reject_repeated_numbers(claims: Claims) -> None:
    """Once reversals have cancelled, a line number may have one bill, with refunds against it."""
    # Lines nearly always come in order, and numbers that rise cannot repeat.
    falls = claims.follows & ~(claims.lines["line_number"].diff() > 0).to_numpy()
    # Only a sum would be changed by a repeat.
    summed = claims.under("sum") & is_numbered(claims.lines)
    lines = claims.having(_any_in(claims.run, falls) & summed)
    lines = lines[summed[lines.index] & lines.duplicated(["claim", "line_number"], keep=False)]
    lines = lines.sort_values(["part", "row"])
    copies = lines.duplicated(["claim", "line_number", "service_date", "kind", "units"])
    claims.reject(lines[copies], "encounter_id", _COPY_OF_LINE)
    lines = lines[~copies]
    bills = _each(lines, lines["units"] > 0, "sum", ["claim", "line_number"])
    claims.reject(lines[bills > 1], "encounter_id", _NUMBER_TWICE)


def _reject_differing_totals(claims: Claims) -> None:
    if not (once := claims.under("once") & claims.standing).any():
        return
    units, one_charge = claims.units * claims.standing, np.zeros(claims.count, np.int64)
    one_charge[claims.claim[units > 0]] = units[units > 0]
    lines = claims.having(once & (units != 0) & (units != one_charge[claims.claim]))
    lines["sign"] = np.sign(lines["units"])
    differs = _each(lines, lines["units"], "nunique", ["claim", "sign"]) > 1
    both = (_each(lines, lines["sign"], "min") < 0) & (_each(lines, lines["sign"], "max") > 0)
    uneven = both & (_each(lines, lines["sign"], "sum") != 0)
    claims.reject(lines[_each(lines, differs | uneven, "any")], "allowed", _NOT_ONE_AMOUNT)
