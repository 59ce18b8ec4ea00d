"""A fleet's load on the service: simulated workers and readers, real servers and PostgreSQL."""
