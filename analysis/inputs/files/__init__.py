"""From bytes, or a data frame, to a table of cells."""
