"""Archives of an edition, and checking an edition against its inputs."""
