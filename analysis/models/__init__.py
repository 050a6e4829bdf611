"""The two methods as models that fit on frames or files. The commands call these."""
