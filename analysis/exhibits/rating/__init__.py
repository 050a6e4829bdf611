"""The sections on what follows from the archetypes: the next year, the table and the price."""
