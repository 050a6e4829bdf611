"""The graduated rate: smooth trends, plus a few sharp terms that can be named."""

from analysis.binning.graduation.graduation import Graduation, graduate, held_out, in_basis
from analysis.binning.graduation.model import RateModel

__all__ = ["Graduation", "RateModel", "graduate", "held_out", "in_basis"]
