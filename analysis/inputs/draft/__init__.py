"""Drafts study.yml from extracts. What the files do not settle is left as a question."""
