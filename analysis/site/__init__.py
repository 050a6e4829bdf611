"""From documents to a site, and from a site to published editions."""
