title: Format 2 (simulated data)
archetypes:
  year: 2024
  encounters: encounters.parquet
  members: members.csv
  k: 3
  by: [employer]
binning:
  policies: policies.csv
  claim: Lapsed
  factors: [age, duration]
  bins: 4
  by: [channel]
  basis: basis.csv
