title: Example pricing study
purpose: To show both reports on simulated data.

archetypes:
  year: 2024
  encounters: data/example/encounters.parquet
  members: data/example/members.csv
  truth: data/example/archetypes.csv

binning:
  policies: data/example/policies.csv
  claim: [Lapsed]
  factors: [age, duration]
  expert: {age: [22, 35, 50, 65], duration: [4, 5, 6]}
  by: [channel]
  basis: data/example/basis.csv
