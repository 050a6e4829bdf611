"""The fonts of the plots. Pages and PDFs find their own."""

from contextlib import suppress
from functools import cache

from matplotlib.font_manager import findSystemFonts, fontManager

# It comes with matplotlib, so plots in the scripts that it covers are the same everywhere.
MAIN = "DejaVu Sans"
# For each further script, the fonts of Linux, Windows and macOS. The first that is installed is used.
_SCRIPTS = {
    "Japanese": ["Noto Sans CJK JP", "Noto Sans JP", "Source Han Sans", "Yu Gothic", "Hiragino Sans"],
    "Chinese": ["Noto Sans SC", "WenQuanYi Zen Hei", "Droid Sans Fallback", "Microsoft YaHei", "Heiti TC"],
    "Korean": ["Noto Sans KR", "NanumGothic", "Malgun Gothic", "Apple SD Gothic Neo"],
    "Thai": ["Noto Sans Thai", "Garuda", "Loma", "Leelawadee UI", "Tahoma", "Thonburi"],
    "Devanagari": ["Noto Sans Devanagari", "Lohit Devanagari", "Nirmala UI", "Kohinoor Devanagari"],
    "Any": ["Arial Unicode MS", "Unifont"],
}


@cache
def families() -> list[str]:
    """matplotlib takes each character from the first of these that has it."""
    # Its own list of fonts is made once, and misses any that were installed since.
    for path in sorted(set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}):
        with suppress(OSError, RuntimeError, ValueError):
            fontManager.addfont(path)
    installed = set(fontManager.get_font_names())
    found = [[name for name in names if name in installed][:1] for names in _SCRIPTS.values()]
    return [MAIN, *(name for names in found for name in names)]
