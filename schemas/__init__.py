"""The model of study.yml, and the pandera schemas of the inputs."""
