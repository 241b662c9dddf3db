"""From an audit's records to its figures and its verdict."""
