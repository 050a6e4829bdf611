"""Cluster binning: validated spells in, frozen results out."""
