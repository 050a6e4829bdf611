# The Tuva Project's synthetic demo claims, by Tuva Health: github.com/tuva-health/tuva_demo.
title: Tuva demo, 2018
data_reliance: The claims are Tuva Health's synthetic demo data.
archetypes:
  year: 2018
  encounters:
    - path: data/medical_claim.csv.gz
      where: {claim_type: institutional}
      line_amounts: once          # every line repeats the claim's total
      categories: {inpatient: "11*", outpatient: "*"}
      columns:
        encounter_id: claim_id
        member_id: patient_id
        service_date: claim_start_date
        service_category: bill_type_code
        allowed: paid_amount
    - path: data/medical_claim.csv.gz
      where: {claim_type: professional}
      line_amounts: sum
      columns:
        encounter_id: claim_id
        member_id: patient_id
        service_date: claim_start_date
        service_category: claim_type
        allowed: paid_amount
    - path: data/pharmacy_claim.csv.gz
      constants: {service_category: pharmacy}
      columns:
        encounter_id: [claim_id, claim_line_number]   # each line is an encounter
        member_id: patient_id
        service_date: dispensing_date
        allowed: paid_amount
  members:
    path: data/eligibility.csv.gz
    columns:
      member_id: patient_id
      sex: gender
      enrolment_start: enrollment_start_date
      enrolment_end: enrollment_end_date
