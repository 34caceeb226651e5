"""The peer of export_sql.py, run in its own environment: dlt by its fastest route.

That is connectorx for reading, and Parquet files that ADBC loads.
"""

import sys

import dlt
from dlt.sources.sql_database import sql_table

source, target = sys.argv[1:]
table = sql_table(
    source.replace("postgresql", "postgresql+psycopg2", 1),
    table="wide",
    backend="connectorx",
    backend_kwargs={"conn": source},
)
pipeline = dlt.pipeline(
    "wide",
    pipelines_dir="pipelines",
    destination=dlt.destinations.postgres(target),
    dataset_name="mart",
)
pipeline.run(table, write_disposition="replace", loader_file_format="parquet")
