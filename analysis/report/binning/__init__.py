"""The binning report's parts."""

# Each public function in these modules takes a view and makes one part, or None if it has nothing.
PARTS = {
    "fig": ["plots", "maps"],
    "tbl": ["tables", ".common_tables"],
    "text": ["summary", "findings", ".common_text"],
}
