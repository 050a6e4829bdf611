"""Member archetypes: a validated book in, frozen results out."""
