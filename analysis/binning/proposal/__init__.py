"""The basis that the experience calls for, as a table that `basis:` reads back."""

from analysis.binning.proposal.question import Proposal, propose

__all__ = ["Proposal", "propose"]
