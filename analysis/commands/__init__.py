"""The commands that are more than one call into the layers below."""
