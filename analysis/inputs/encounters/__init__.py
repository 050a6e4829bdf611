"""Members and their encounters, added up by period."""
