# CMS DE-SynPUF (synthetic Medicare claims), as sampled in github.com/jfangmeier/claimsdb.
title: Medicare sample, 2008
data_reliance: The claims are CMS's synthetic DE-SynPUF.
archetypes:
  year: 2008
  k: 3
  sexes: {Male: 1, Female: 2}
  encounters:
    - path: data/carrier.csv.gz
      constants: {service_category: carrier}
      columns:
        encounter_id: CLM_ID
        member_id: DESYNPUF_ID
        service_date: CLM_FROM_DT
        allowed: [LINE_ALOWD_CHRG_AMT_1, LINE_ALOWD_CHRG_AMT_2, LINE_ALOWD_CHRG_AMT_3,
                  LINE_ALOWD_CHRG_AMT_4, LINE_ALOWD_CHRG_AMT_5]
    - path: data/inpatient.csv.gz
      constants: {service_category: inpatient}
      columns:
        encounter_id: CLM_ID
        member_id: DESYNPUF_ID
        service_date: CLM_FROM_DT
        allowed: [CLM_PMT_AMT, NCH_PRMRY_PYR_CLM_PD_AMT, NCH_BENE_IP_DDCTBL_AMT,
                  NCH_BENE_PTA_COINSRNC_LBLTY_AM, NCH_BENE_BLOOD_DDCTBL_LBLTY_AM]
    - path: data/outpatient.csv.gz
      constants: {service_category: outpatient}
      columns:
        encounter_id: CLM_ID
        member_id: DESYNPUF_ID
        service_date: CLM_FROM_DT
        allowed: [CLM_PMT_AMT, NCH_PRMRY_PYR_CLM_PD_AMT, NCH_BENE_PTB_DDCTBL_AMT,
                  NCH_BENE_PTB_COINSRNC_AMT, NCH_BENE_BLOOD_DDCTBL_LBLTY_AM]
    - path: data/pde.csv.gz
      constants: {service_category: pharmacy}
      columns: {encounter_id: PDE_ID, member_id: DESYNPUF_ID, service_date: SRVC_DT, allowed: TOT_RX_CST_AMT}
  members:
    path: data/bene.csv.gz
    columns:
      member_id: DESYNPUF_ID
      year: BENE_YEAR
      months_covered: BENE_SMI_CVRAGE_TOT_MONS
      birth_date: BENE_BIRTH_DT
      death_date: BENE_DEATH_DT
      sex: BENE_SEX_IDENT_CD
