"""The archetype report's sections."""
