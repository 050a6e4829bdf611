"""The binning report's parts."""
