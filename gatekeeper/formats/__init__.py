"""Other tools' records and schemas, read into the model and written from it. Pure."""
