"""Stored results as sentences, tables and plots. Nothing here computes a statistic."""
