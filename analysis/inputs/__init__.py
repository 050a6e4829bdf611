"""From the analyst's files to validated frames."""
