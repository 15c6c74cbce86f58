"""The named-entity task: tagged texts in, entities out."""
