"""Everything that is specific to images."""
