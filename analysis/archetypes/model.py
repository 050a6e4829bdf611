"""Profiles, their scaling, and the model that gives a profile its archetype."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from analysis.inputs.encounters.year import Year
from schemas.fields import fold

COST, MONTHS = -2, -1


def profiles(counts: np.ndarray, cost: np.ndarray, months: np.ndarray) -> np.ndarray:
    """A row a member: a count per category, then cost, then active months. A net refund counts as no cost."""
    table = np.empty((len(cost), len(counts) + 2))
    table[:, :COST], table[:, COST], table[:, MONTHS] = counts.T, np.maximum(cost, 0), months
    return table


def feature_names(categories: list[str]) -> list[str]:
    fixed = ["Total allowed", "Active months"]
    shown = [name[0].upper() + name[1:] if name.islower() else name for name in categories]
    return [f"{name} (visits)" if name in fixed else name for name in shown] + fixed


def standardise(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In place, to spare a copy of a large book. Also returns the means and standard deviations."""
    mean = values.mean(axis=0)
    values -= mean
    spread = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
    spread[spread < 1e-9] = 1
    values /= spread
    return values, mean, spread


def log_standardised(table: np.ndarray) -> np.ndarray:
    return standardise(np.log1p(table))[0]


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.asarray(pairwise_distances_argmin(points, centres), np.int8)


@dataclass(frozen=True)
class MemberModel:
    """All that scoring needs, in plain numbers. Features are the categories, cost and active months."""

    year: int | str
    categories: list[str]
    archetypes: list[str]
    mean: list[float]
    spread: list[float]
    centres: list[list[float]]
    shares: list[float]

    def profiles(self, year: Year, categories: list[str]) -> np.ndarray:
        """Any book's year, in the model's columns. A category that the model lacks has no column."""
        counts = dict(zip(map(fold, categories), year.counts))
        known = [counts.get(fold(name), np.zeros(len(year.cost), np.int32)) for name in self.categories]
        return profiles(np.array(known), year.cost, year.active_months)

    def scale(self, table: np.ndarray) -> np.ndarray:
        scaled = np.log1p(table)
        scaled -= self.mean
        scaled /= self.spread
        return scaled

    def assign(self, table: np.ndarray) -> np.ndarray:
        return nearest(self.scale(table), np.array(self.centres))

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})
