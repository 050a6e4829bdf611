"""What extracts often call our columns. These names only ever feed a suggestion."""

ALIASES = {
    "encounter_id": ["claim_id", "clm_id", "claim_number", "claim_no", "visit_id", "pde_id"],
    "member_id": ["patient_id", "person_id", "bene_id", "desynpuf_id", "subscriber_id", "mbr_id"],
    "service_date": [
        "claim_start_date",
        "clm_from_dt",
        "date_of_service",
        "dos",
        "srvc_dt",
        "dispensing_date",
    ],
    "service_category": ["claim_type", "category", "service_type", "type_of_service"],
    "allowed": ["allowed_amount", "paid_amount", "amount", "cost", "clm_pmt_amt", "tot_rx_cst_amt"],
    "archetype": ["label", "group", "segment"],
    "birth_date": ["dob", "date_of_birth", "bene_birth_dt"],
    "death_date": ["dod", "date_of_death", "bene_death_dt"],
    "sex": ["gender"],
    "enrolment_start": ["enrollment_start_date", "coverage_start"],
    "enrolment_end": ["enrollment_end_date", "coverage_end"],
    "policy_id": ["pol_num", "policy_number", "policy_no"],
    "status": ["termination_cause", "policy_status", "exit_reason"],
    "issue_date": ["start_date", "inception_date", "commencement_date", "occur_date"],
    "exit_date": ["term_date", "termination_date", "end_date"],
    "exit_duration": ["duration"],
    "issue_age": ["age", "entry_age", "age_at_issue"],
}
