# freptftempdis, in github.com/dutangc/CASdatasets. BirthDate, EntryDate and ExitDate match our names as they are.
title: French temporary disability
binning:
  policies:
    path: data/spells.csv.gz
    columns: {status: JobComebackType, issue_date: OccurDate}
    on_invalid: exclude           # 32 spells enter before they occur
  claim: [disabled]
  factors: [age, duration, calendar]
