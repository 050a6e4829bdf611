"""Plain Quarto runs this before each render."""

from pathlib import Path

from analysis.site.preview import keep_fresh

keep_fresh(Path.cwd())
