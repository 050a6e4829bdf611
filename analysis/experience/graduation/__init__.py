"""The graduated rate: smooth trends, plus a few sharp terms that can be named."""
