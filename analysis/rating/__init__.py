"""The questions about the year after the profile year."""
