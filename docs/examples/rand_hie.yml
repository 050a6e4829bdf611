# The RAND Health Insurance Experiment's person-years (Cameron and Trivedi, 2005, as shipped in statsmodels),
# spread into encounters under our column names. Study years 1 to 5 are labelled 1976 to 1980.
title: RAND Health Insurance Experiment, 1977
data_reliance: Each person's yearly use and cost are real. The days within a year are simulated.
currency: $
archetypes:
  year: 1977                      # 1976 back-tests the forecast; most people leave after 1978
  sexes: {Male: 0, Female: 1}
  encounters: data/encounters.csv.gz
  members: data/members.csv.gz    # a row a year, with months_covered
