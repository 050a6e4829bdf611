"""The model of study.yml, and the pandera schemas of the inputs."""

import warnings

# Pandera imports pandas-on-Spark whenever Spark is installed. Nothing here uses it.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
