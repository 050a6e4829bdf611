"""Results on disk: what they were made from, when they are stale, and how they are replaced."""
