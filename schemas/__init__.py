"""The model of study.yml (`settings`) and the pandera schemas of the inputs (`tables`)."""
