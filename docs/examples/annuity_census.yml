# The simulated census_dat of Matt Heaphy's actxps: github.com/mattheaphy/actxps.
title: Deferred annuity surrenders
data_reliance: The census is simulated, and comes from the actxps package.
binning:
  policies:
    path: data/policies.csv.gz
    columns: {policy_id: pol_num, issue_age: age, exit_date: term_date, amount: premium}
  claim: [Surrender]
  end: 2019-12-31
  expert: {duration: [0, 1, 5, 10]}
  by: [inc_guar, product]
