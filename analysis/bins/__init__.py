"""The article’s method: nearest-claim cells, merged into cluster bins, and the aids to choosing them."""
