"""The parameters of a callable: their types, schemas and checks."""
