"""The lazy dataset API and its lineage."""
