"""Policies as spells, and the basis that they are judged against."""
