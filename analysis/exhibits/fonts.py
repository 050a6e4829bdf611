"""The fonts of the plots. Pages and PDFs find their own."""

from collections import UserList
from contextlib import suppress
from functools import cache

from matplotlib.font_manager import findSystemFonts, fontManager

# It comes with matplotlib, so plots in the scripts that it covers are the same everywhere.
MAIN = "DejaVu Sans"
# For each further script, the fonts of Linux, Windows and macOS. The first that is installed is used.
_CJK = ["Noto Sans CJK JP", "Source Han Sans", "WenQuanYi Zen Hei"]
_SCRIPTS = {
    "Japanese": [*_CJK, "Noto Sans JP", "Yu Gothic", "Hiragino Sans"],
    "Chinese": [*_CJK, "Noto Sans SC", "Microsoft YaHei", "Heiti TC", "Droid Sans Fallback"],
    "Korean": [*_CJK, "Noto Sans KR", "NanumGothic", "Malgun Gothic", "Apple SD Gothic Neo"],
    "Thai": ["Noto Sans Thai", "Garuda", "Loma", "Leelawadee UI", "Tahoma", "Thonburi"],
    "Devanagari": ["Noto Sans Devanagari", "Lohit Devanagari", "Nirmala UI", "Kohinoor Devanagari"],
    "Any": ["Arial Unicode MS", "Unifont"],
}


@cache
def families() -> UserList[str]:
    """matplotlib takes each character from the first of these that has it."""
    # Its own list of fonts is made once, and misses any that were installed since.
    for path in sorted(set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}):
        with suppress(OSError, RuntimeError, ValueError):
            fontManager.addfont(path)
    installed = set(fontManager.get_font_names())
    found = [[name for name in names if name in installed][:1] for names in _SCRIPTS.values()]
    # Given a real list as long as its labels, plotnine would deal out one font to each label.
    return UserList([MAIN, *dict.fromkeys(name for names in found for name in names)])
