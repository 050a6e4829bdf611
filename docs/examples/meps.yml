# The US Agency for Healthcare Research and Quality's Medical Expenditure Panel Survey, from Martin Andersen's
# extracts in github.com/andersen-hecon/ECO637Data, spread into encounters under our column names.
title: Medical Expenditure Panel Survey, 2013
data_reliance: Each person's yearly use and cost are real. The days within a year are simulated.
currency: $
archetypes:
  year: 2013
  trend: 0.05                     # the survey's own rise is 11%, which is too much to assume again
  encounters: data/encounters.parquet
  members: data/members.csv.gz
