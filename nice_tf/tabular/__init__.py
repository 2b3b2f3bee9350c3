"""Everything that is specific to tables."""
