"""riskreport from Python: two models that fit on data frames, and a twin of each command.

__init__.pyi lists the names. Each is imported on first use, so that a command starts at once.
"""

import lazy_loader

from analysis.caches import find_a_home

find_a_home()
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
