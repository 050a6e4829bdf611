"""Seeded simulators for the example, the tests and the benchmarks."""
