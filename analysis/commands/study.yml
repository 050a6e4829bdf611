# Paths are relative to this file. Delete the section that you do not need, then run: riskreport check
title: Pricing study
# purpose: To set next year's relativities.
# audience: Pricing committee
# preparer:
# reviewer:
# data_reliance: Claims are taken from the warehouse without audit.
# date: 2025-03-31              # the reports' date; by default the last day of the data
# currency: EUR                 # shown beside amounts
# logo: logo.png                # a picture for the head of each report
# min_cell: 11                  # the smallest count that the site may show

archetypes:
  year: 2024                    # profiles come from this year, or from twelve months such as 2023-07-01
  # k: auto                     # the number of archetypes, or auto
  # min_months: 9               # members with less cover in the year are not clustered
  # paid_through: 2026-03-31    # the last day of payment in the data
  # Columns: encounter_id, member_id, service_date, service_category, allowed; optional version, paid_date
  encounters:
    path: data/encounters.csv   # a file, a folder or a glob
    # line_amounts: sum         # sum if each line has its own amount; once if each repeats the total
    # negate: {adj_type: 1}     # rows whose amount changes sign
    # where: {state: paid}      # the rows to keep, by your own columns
    # time_zone: Europe/Paris   # where dates that are stored as instants were written
  # Columns: member_id; optional birth_date, sex, death_date, risk_score, and either
  # enrolment_start and enrolment_end (a row a span) or year and months_covered (a row a year)
  members: data/members.csv
  # by: [region]                # columns to split the results by
  # categories: {Inpatient: ["11*"], Other: "*"}   # your codes, grouped
  # names: {Healthy: Low use}   # your own names for the archetypes
  # large_claim_cap: 100000     # where a member's yearly cost is capped, in the capped figures
  # trend: 0.07                 # the yearly rise in cost, for the price; by default the one observed
  # care_capacity: 150          # the length of the care-management list
  # accept_breaks: [Pharmacy]   # services whose break is real
  # truth: data/truth.csv       # known groups to compare with: member_id, archetype
  # engine: local               # local, or spark
  # seed: 0                     # fixes the random choices
  # commentary: archetypes.md   # a Markdown file of your own words, for page one

binning:
  # Any input can be a path, a glob, this long form, or a list of them.
  # Columns: status; issue_date and exit_date, or exit_duration; birth_date or issue_age;
  # optional policy_id, life_id, entry_date, amount, count, multiple, snapshot_date
  policies:
    path: data/policies.csv
    # columns: {policy_id: pol_num, exit_date: term_date}   # our name: your name
    # date_format: "%d/%m/%Y"   # needed only where dates could be read two ways
    # on_invalid: exclude       # stop, the default, or exclude
  claim: [Lapsed]               # the statuses that count as a claim
  # start: 2020-01-01           # the first day of the study
  end: 2024-12-31               # the last day of the study; needed if an exit date is blank
  factors: [age, duration]      # one to three of age, duration, calendar
  # exit_day: auto              # whether the day of exit is exposed or not-exposed, or auto
  # bins: auto                  # the number of cluster bins, or auto
  # weights: auto               # auto, equal, or one for each factor: {age: 0.1, duration: 1}
  # expert: {duration: [0, 1, 5, 10]}   # the bands in use today, to compare with
  # by: [smoker]
  # basis: data/basis.csv       # the current table of rates: a long table, a grid or XTbML
  # improvement: {base_year: 2015, rate: 0.01}   # how the basis falls each year; or improvement_scale
  # materiality: 0.05           # a smaller difference from the basis is not worth a change
  # leave_out: [[2020-03-01, 2021-06-30]]   # periods kept out of the advice
  # commentary: binning.md
