# uslapseagent, from Milhaud and Dutang (2018), in github.com/dutangc/CASdatasets.
title: US whole-life surrenders
binning:
  policies:
    path: data/policies.csv.gz
    columns: {status: termination.cause, exit_duration: duration}
    duration_unit: quarters
  claim: [surrender]
  factors: [duration]
