title: Format 1 (simulated data)
archetypes:
  year: 2024
  encounters: encounters.parquet
  members: members.csv
  k: 3
binning:
  policies: policies.csv
  claim: Lapsed
  factors:
  - duration
  bins: 4
