# Paths are relative to this file. Delete the section that you do not need, then run: riskreport check
title: Pricing study
# purpose: To set next year's relativities.
# preparer:
# reviewer:
# data_reliance: Claims are taken from the warehouse without audit.
# min_cell: 11                  # the smallest count that the site may show

archetypes:
  year: 2024                    # profiles come from this year; the check uses the next
  # k: auto                     # or a number
  # Columns: encounter_id, member_id, service_date, service_category, allowed
  encounters: data/encounters.csv
  # Columns: member_id; optional birth_date, sex, death_date, and either
  # enrolment_start and enrolment_end (a row a span) or year and months_covered (a row a year)
  members: data/members.csv
  # categories: {Inpatient: ["11*"], Other: "*"}   # your codes, grouped
  # names: {Healthy: Low use}

binning:
  # Any input can be a path, a glob, this long form, or a list of them.
  # Columns: status; issue_date and exit_date, or exit_duration; birth_date or issue_age
  policies:
    path: data/policies.csv
    # columns: {policy_id: pol_num, exit_date: term_date}   # ours: yours
    # date_format: "%d/%m/%Y"
    # on_invalid: exclude       # or stop, the default
  claim: [Lapsed]               # the statuses that count as a claim
  # start: 2020-01-01
  end: 2024-12-31               # needed if an exit date is blank
  factors: [age, duration]      # one to three of age, duration, calendar
  # bins: auto                  # or a number
  # weights: auto               # or equal, or {age: 0.1, duration: 1}
  # expert: {duration: [0, 1, 5, 10]}
  # by: [smoker]
  # basis: data/basis.csv
